"""A translator's quality metrics. Images are arrays from 0 to 1."""

from dataclasses import dataclass

import cv2
import jax
import numpy as np

from envs_mjx.rendering.ray_casting import Frame
from train.calibration.photo_model import exposures, fit_appearance

SIZE, SEARCH_RADIUS = 64, 4  # The arm's shift is in pixels of an image of this side.
LEAST_VARIETY, LEAST_ARM, LEAST_TARGET = 0.15, 0.3, 0.5
LARGEST_SHIFT, LARGEST_SCENE_ERROR, LARGEST_COLOUR_ERROR = 1.0, 0.08, 0.12
# An arm may have this error, or else must be this much nearer the photos than no arm at all.
LARGEST_ARM_ERROR, ARMLESS = 0.06, 0.75


@dataclass(frozen=True)
class TranslatorMetrics:
    """Compares held-out translations with true images of the target domain."""

    histogram_distance: float  # Wasserstein, the mean over red, green and blue.
    scene_error: float  # Mean absolute, between the two domains' median pictures.
    arm_shift_px: float
    arm_kept: float  # The fraction of the translations' variance that the rendered arm explains.
    arm_colour_error: float  # Distance between the mean colours of what moves.
    variety: float  # Their variation from pose to pose, over that of the true images.
    swapped: bool
    pair_error: float | None = None  # Mean absolute, against the image of the same pose.
    arm_error: float | None = None  # The same, on the arm's own pixels.
    armless_error: float | None = None  # What the empty cell's picture would score there.
    target_kept: float | None = None  # The fraction of a target's contrast that is kept.

    @property
    def fault(self) -> str | None:
        if self.swapped:
            return "has swapped the colours of the arm and the background"
        if not self.variety >= LEAST_VARIETY:
            return "has collapsed: its output hardly changes with the pose"
        if self.arm_shift_px > LARGEST_SHIFT:
            return f"moves the arm by {self.arm_shift_px:.1f} pixels of {SIZE}"
        if self.arm_kept < LEAST_ARM:
            return "does not draw the arm where it is"
        if self.scene_error > LARGEST_SCENE_ERROR:
            return f"does not reproduce the scene: its mean pixel error is {self.scene_error:.2f}"
        if self.arm_colour_error > LARGEST_COLOUR_ERROR:
            return "gives the arm the wrong colour"
        if self.arm_error and self.arm_error > max(LARGEST_ARM_ERROR, ARMLESS * self.armless_error):  # type: ignore[operator]
            return f"does not reproduce the arm: its mean pixel error there is {self.arm_error:.2f}"
        if self.target_kept is not None and self.target_kept < LEAST_TARGET:
            return "erases the target"
        return None

    @property
    def rank(self) -> tuple[bool, float]:
        """Lower is better. A pixel of shift weighs as much as an error of 0.01."""
        error = self.scene_error if self.pair_error is None else self.pair_error
        return self.fault is not None, error + self.histogram_distance + 0.01 * self.arm_shift_px


def measure(arm: Frame, translated: np.ndarray, true: np.ndarray) -> TranslatorMetrics:
    """`arm` is the render, on black, of the pose that each translation should show."""
    translated = np.clip(translated, 0, 1)
    distance = float(histogram_distances(translated, true).mean())
    translated, true = _resized(translated), _resized(true)
    true /= exposures(true, np.median(true, 0))  # Or flicker would pass for the arm's motion.
    arm = jax.tree.map(_resized, arm.replace(depth=None))
    shift, kept = arm_shift(arm, translated)
    (arm_colour, rest_colour), (true_arm, true_rest) = _colours(translated), _colours(true)
    straight = np.linalg.norm(arm_colour - true_arm) + np.linalg.norm(rest_colour - true_rest)
    crossed = np.linalg.norm(arm_colour - true_rest) + np.linalg.norm(rest_colour - true_arm)
    return TranslatorMetrics(
        histogram_distance=distance,
        scene_error=float(np.abs(np.median(translated, 0) - np.median(true, 0)).mean()),
        arm_shift_px=shift,
        arm_kept=kept,
        arm_colour_error=float(np.linalg.norm(arm_colour - true_arm)),
        variety=float(np.sqrt(translated.var(0).mean() / (true.var(0).mean() + 1e-12))),
        swapped=bool(crossed < straight / 2),
    )


def arm_error(mask: np.ndarray, images: np.ndarray, true: np.ndarray) -> float:
    """Return the mean absolute difference over the pixels that the drawn arm mostly covers."""
    errors = np.abs(np.clip(images, 0, 1) - true).mean(-1)
    return float(np.sum(errors * (mask > 0.5)) / max(np.sum(mask > 0.5), 1))


def histograms(images: np.ndarray) -> np.ndarray:
    """Return the normalized 256-bin histograms of red, green and blue."""
    levels = np.round(255 * np.clip(images, 0, 1)).astype(np.uint8).reshape(-1, 3)
    return np.stack([np.bincount(channel, minlength=256) for channel in levels.T]) / len(levels)


def histogram_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each channel's Wasserstein distance, on a scale from 0 to 1."""
    return np.abs(np.cumsum(histograms(first) - histograms(second), 1)).sum(1) / 255


def arm_shift(arm: Frame, images: np.ndarray) -> tuple[float, float]:
    """Return the mean shift that best fits the rendered arm to an image, and the fit's score."""
    empty, colours, explained = map(np.asarray, fit_appearance(arm, images))
    shifts = _best_shifts(arm, images, empty, colours)
    # An appearance fitted at the wrong position absorbs part of the shift, so fit it again.
    moved = jax.tree.map(lambda planes: np.array([*map(_shifted, planes, shifts)]), arm)
    shifts = _best_shifts(arm, images, *map(np.asarray, fit_appearance(moved, images)[:2]))
    return float(np.hypot(*shifts.T).mean()), float(np.nan_to_num(explained, neginf=0))


def _best_shifts(
    arm: Frame, images: np.ndarray, empty: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    mask, shadow = np.asarray(arm.mask)[..., None], np.asarray(arm.shadow)[..., None]
    paint = np.asarray(arm.image) @ colours[:3] + mask * colours[3]
    rest, offsets = images - empty - shadow * colours[4], range(-SEARCH_RADIUS, SEARCH_RADIUS + 1)

    def correlated(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the cross-correlation of each pair of images, at each searched shift."""
        spectra = np.fft.rfft2(first, axes=(1, 2)) * np.fft.rfft2(second, axes=(1, 2)).conj()
        return np.fft.irfft2(spectra.sum(-1))[:, offsets][:, :, offsets]

    # The terms of |rest + empty * mask - paint|^2 that change as the mask and the paint shift.
    costs = (
        2 * correlated(rest * empty, mask)
        - 2 * correlated(rest, paint)
        + correlated(empty[None] ** 2, mask**2)
        - 2 * correlated(empty[None], mask * paint)
    )
    return np.array([_subpixel_minimum(cost) - SEARCH_RADIUS for cost in costs])


def _shifted(plane: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(plane, np.c_[np.eye(2), shift[::-1]], (SIZE, SIZE))


def target_kept(change: np.ndarray, wanted: np.ndarray) -> float:
    """Project a target's effect on the translations, `change`, on its effect on the renders."""
    return float(np.sum(change * wanted) / (np.sum(wanted**2) + 1e-12))


def _subpixel_minimum(costs: np.ndarray) -> np.ndarray:
    """Locate the minimum between grid points, by a parabola along each axis."""
    row, column = np.clip(np.unravel_index(costs.argmin(), costs.shape), 1, len(costs) - 2)
    before, at, after = np.c_[costs[row - 1 : row + 2, column], costs[row, column - 1 : column + 2]]
    curvature = np.maximum(before - 2 * at + after, 1e-12)
    return np.array([row, column]) + np.clip((before - after) / (2 * curvature), -1, 1)


def _colours(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean colours of the moving foreground and of the background behind it."""
    still = np.median(images, 0)
    weights = np.square(images - still).sum(-1, keepdims=True) + 1e-12
    weights /= weights.sum()
    return np.sum(weights * images, (0, 1, 2)), np.sum(weights * still, (0, 1, 2))


def _resized(images: np.ndarray) -> np.ndarray:
    shrunk = [cv2.resize(each, (SIZE, SIZE), interpolation=cv2.INTER_AREA) for each in images]
    return np.array(shrunk, np.float32)
