"""Undoing a camera shift, by aligning each frame with the picture of the empty cell.

A search over rotations finds the rough shift, and Gauss-Newton then fits a homography. Both compare
"detail", band-passed log brightness and hue, at a few thousand textured points.
"""

from functools import partial, reduce
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from nets.policy.perception import DARK

Homography = Float[Array, "3 3"]
Estimate = tuple[Homography, Float[Array, "8"]]  # And the sum of its steps, for the prior.

MAX_DEGREES, SEARCH_STEP, MAX_ROTATIONS = 18.0, 1.5, 700  # The step is in coarse pixels.
SHIFT_COST = 0.1  # Penalty at the largest rotation, so the smallest wins on a repeating pattern.
# For each pyramid level: its approximate rows, its blur in its own pixels, and its point count.
LEVELS, STEPS, SEARCH_STRIDE = ((60, 1.1, 768), (120, 0.7, 2048)), 5, 2
SURROUND = 4.0  # The wide blur over the narrow one. Slower changes are lighting, and not detail.
SATURATION = 0.06  # Detail saturates here, so that a few hard edges do not outweigh the texture.
NOISE_FLOOR = 0.1  # The fraction of saturation that noise alone may give.
OUTLIER, RESIDUAL_STD = 0.5, 0.3
OVERSHOOT = 1.5  # Changed texture gives no gradient, so plain Gauss-Newton steps fall short.
# A bare cell in poor light matches weakly. A large rotation may be chance, so must match better.
MIN_MATCH, MIN_FAR_MATCH, SMALL_ANGLE, LARGE_ANGLE = 0.28, 0.55, 0.08, 0.12
# Hue is noisier than brightness, and counts for more, since a moved light leaves it as it was.
HUE_GAIN, HUE_WEIGHT = 0.3, 2.0
MIXES = np.array([[1 / 3] * 3, [1, 0, 0], [0, 0.5, 0.5]], np.float32)  # Of red, green and blue.
ROTATION_STD, DEFORMATION_STD = 0.1, 0.008  # Priors on a homography's eight parameters.


def _generators() -> np.ndarray:
    """Return a homography's eight generators: three rotations and five deformations."""
    units = np.eye(3, dtype=np.float32)
    pairs = [np.outer(units[a], units[b]) for a, b in ((0, 2), (1, 2), (0, 1))]
    stretches = [np.diag(units[0]), np.diag(units[1])]
    return np.stack([*(p - p.T for p in pairs), *(p + p.T for p in pairs), *stretches])


GENERATORS = _generators()
PRIOR_PRECISION = (
    RESIDUAL_STD / np.array([ROTATION_STD] * 3 + [DEFORMATION_STD] * 5, np.float32)
) ** 2


class Level(struct.PyTreeNode):
    """One pyramid level of the empty cell. Points are in the camera's frame, at depth 1."""

    down: Float[Array, "2 rows rows"]  # The narrow and wide blurs along each axis, as matrices.
    across: Float[Array, "2 columns columns"]
    intrinsics: Float[Array, "3 3"]
    points: Float[Array, "3 points"]
    detail: Float[Array, "points"]
    slopes: Float[Array, "8 points"]  # The Jacobian of the detail, by generator.
    weights: Float[Array, "points"]
    axes: Float[Array, "points 2"]  # The x and y fractions of each point's gradient.
    inverse: Float[Array, "8 8"]  # Of the normal matrix, if every point were an inlier.
    planes: Float[Array, "points 2"]  # One-hot: whether each point is of brightness or of hue.
    pool: int = struct.field(pytree_node=False)

    def refine(self, detail: Array, free: Array, fit: Estimate, _: None) -> tuple[Estimate, Array]:
        """Take one Gauss-Newton step. Also return the similarity before the step."""
        homography, total_step = fit
        both, inside = bilinear(detail, self.intrinsics @ homography @ self.points)
        seen = jnp.sum(both * self.planes, 1)
        weights, error = inside * free * self.weights, seen - self.detail
        weighted = self.slopes * (weights / (1 + jnp.square(error / OUTLIER)))
        normal = weighted @ self.slopes.T + np.diag(PRIOR_PRECISION)
        # ONNX has no solver, so correct `inverse` by a Neumann series, doubling it each pass.
        step = -OVERSHOOT * self.inverse @ (weighted @ error + PRIOR_PRECISION * total_step)
        rest = np.eye(8, dtype=np.float32) - self.inverse @ normal
        for _pass in range(5):
            step, rest = step + rest @ step, rest @ rest
        change = (step @ GENERATORS.reshape(8, 9)).reshape(3, 3)
        fit = homography + homography @ change, total_step + step
        return fit, jnp.min(_similarity(self.detail, seen, weights, self.axes))


class Stabilizer(struct.PyTreeNode):
    """An image pyramid of the empty cell, with the candidate rotations to search."""

    levels: tuple[Level, ...]
    rotations: Float[Array, "turns 3 3"]
    lookups: Int[Array, "turns points"]  # Where each rotation puts the coarse points.
    inside: Float[Array, "turns points"]
    costs: Float[Array, "turns"]

    @classmethod
    def of(cls, empty: np.ndarray, intrinsics: np.ndarray, trust: np.ndarray) -> "Stabilizer":
        """`trust` is the weight, from 0 to 1, of each pixel of the empty cell."""
        levels = tuple(_level(empty, intrinsics, trust, *each) for each in LEVELS)
        first, most = levels[0], np.radians(MAX_DEGREES)
        step = max(SEARCH_STEP / first.intrinsics[0, 0], most * np.sqrt(np.pi / MAX_ROTATIONS))
        angles = step * np.arange(-(most // step), most // step + 1)
        axes = np.array([(x, y, 0) for x in angles for y in angles if np.hypot(x, y) <= most])
        rotations = np.array([cv2.Rodrigues(axis)[0] for axis in axes], np.float32)
        x, y, z = (first.intrinsics @ rotations @ first.points[:, ::SEARCH_STRIDE]).swapaxes(0, 1)
        rows, columns = first.down.shape[1], first.across.shape[1]
        x, y = np.round(x / z), np.round(y / z)
        inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        plane = first.planes[::SEARCH_STRIDE, 1]
        lookups = (inside * ((plane * rows + y) * columns + x)).astype(np.int32)
        costs = np.float32(SHIFT_COST * np.linalg.norm(axes, axis=1) / most)
        return cls(levels, rotations, lookups, np.float32(inside), costs)  # type: ignore[arg-type]

    def __call__(self, image: Array, free: list[Array]) -> tuple[Homography, Array]:
        """Return the homography from calibrated rays to the frame's, and whether they match.

        `free` is 0 at those of each level's points that the arm covers.
        """
        details = [_detail(image, level.down, level.across, level.pool) for level in self.levels]
        first = self.levels[0]
        seen = jnp.take(details[0].transpose(2, 0, 1).reshape(-1), self.lookups, 0, mode="clip")
        weights = self.inside * (first.weights * free[0])[::SEARCH_STRIDE]
        wanted, axes = first.detail[::SEARCH_STRIDE], first.axes[::SEARCH_STRIDE]
        scores = jnp.mean(_similarity(wanted, seen, weights, axes), -1) - self.costs
        fit = jnp.take(self.rotations, jnp.argmax(scores), 0), jnp.zeros(8)
        matches = []
        for level, detail, clear in zip(self.levels, details, free, strict=True):
            fit, match = jax.lax.scan(partial(level.refine, detail, clear), fit, length=STEPS)
            matches.append(match[-1])
        angle = jnp.sqrt(jnp.sum(jnp.square(fit[0][:2, 2])))
        far = jnp.clip((angle - SMALL_ANGLE) / (LARGE_ANGLE - SMALL_ANGLE), 0.0, 1.0)
        return fit[0], matches[0] > MIN_MATCH + far * (MIN_FAR_MATCH - MIN_MATCH)


def bilinear(image: Array, points: Float[Array, "3 points"]) -> tuple[Array, Array]:
    """Sample an image at homogeneous pixels. Also return 1 for those that are inside it."""
    height, width, channels = image.shape
    wanted_x, wanted_y = points[0] / points[2], points[1] / points[2]
    x, y = jnp.clip(wanted_x, 0.0, width - 1.001), jnp.clip(wanted_y, 0.0, height - 1.001)
    left, top = jnp.floor(x), jnp.floor(y)
    top_left, pixels = (top * width + left).astype(jnp.int32), image.reshape(-1, channels)
    values = interpolate(pixels, width, top_left, (x - left)[:, None], (y - top)[:, None])
    return values, jnp.where(jnp.abs(wanted_x - x) + jnp.abs(wanted_y - y) < 0.5, 1.0, 0.0)


def interpolate(
    pixels: Float[Array, "... pixels channels"], width: int, top_left: Any, across: Any, down: Any
) -> Array:
    """Blend the 2x2 pixels at each flat index `top_left`, by the fractions `across` and `down`."""
    axis, offsets = pixels.ndim - 2, (0, 1, width, width + 1)
    a, b, c, d = (jnp.take(pixels, top_left + n, axis=axis, mode="clip") for n in offsets)
    upper, lower = a + across * (b - a), c + across * (d - c)
    return upper + down * (lower - upper)


def _similarity(first: Array, second: Array, weights: Array, axes: Array) -> Array:
    """Return 1 for detail that is equal or blank in both, and about 0 for unrelated detail.

    Each axis is scored apart, since a horizon matches however far along it the view has slid.
    """
    # Weighted by the reference's detail, or one new object's edges would outweigh everything.
    weights = weights * (jnp.abs(first) + NOISE_FLOOR)
    apart = jnp.square(first - second) / (first * first + second * second + NOISE_FLOOR**2)
    return 1 - ((weights * apart) @ axes) / (weights @ axes + 1e-6)


def _level(
    image: np.ndarray, intrinsics: np.ndarray, trust: np.ndarray, rows: int, blur: float, count: int
) -> Level:
    pool = max(round(min(image.shape[:2]) / rows), 1)
    height, width = np.array(image.shape[:2]) // pool
    down, across = (np.stack([_blur(n, blur), _blur(n, SURROUND * blur)]) for n in (height, width))
    scale = np.array([[1, 0, (1 - pool) / 2], [0, 1, (1 - pool) / 2], [0, 0, pool]]) / pool
    scaled = (scale @ intrinsics).astype(np.float32)
    detail = np.asarray(_detail(image, down, across := across.swapaxes(1, 2), pool))
    weights = cv2.resize(trust, (width, height), interpolation=cv2.INTER_AREA)
    weights = cv2.erode(weights, np.ones((3, 3)))
    weights = np.pad(weights[2:-2, 2:-2], 2)[..., None] * [1, HUE_WEIGHT]
    dy, dx = np.gradient(detail, axis=(0, 1))
    # Choose half the points by x gradient and half by y, or a horizon would take them all.
    # Jitter spreads them out.
    jitter = np.random.default_rng(0).uniform(0.3, 1, detail.shape)
    ranks = [np.argsort(-(weights * jitter * np.abs(slope)).ravel()) for slope in (dx, dy)]
    chosen = np.unique([rank[: count // 2] for rank in ranks])
    y, x, _ = at = np.unravel_index(chosen, detail.shape)
    points = np.linalg.solve(scaled, [x, y, np.ones_like(x)])
    moves = GENERATORS @ points
    flow = (moves[:, :2] - points[:2] * moves[:, 2:]) * scaled.diagonal()[:2, None]
    slopes = flow[:, 0] * dx[at] + flow[:, 1] * dy[at]
    inverse = np.linalg.inv(slopes * weights[at] @ slopes.T + np.diag(PRIOR_PRECISION))
    steep = np.square([dx[at], dy[at]]).T
    axes = (steep / (steep.sum(1, keepdims=True) + 1e-12)) ** 2
    arrays = (
        down,
        across,
        scaled,
        points,
        detail[at],
        slopes,
        weights[at],
        axes,
        inverse,
        np.eye(2)[at[2]],
    )
    return jax.tree.map(np.float32, Level(*arrays, pool))  # type: ignore[arg-type]


@partial(jax.jit, static_argnums=3)
def _detail(image: Array, down: Array, across: Array, pool: int) -> Array:
    """Return the saturated difference of Gaussians of log brightness and hue: (y, x, 2)."""
    rows, columns = down.shape[1], across.shape[1]
    strips = image[: rows * pool, : columns * pool].reshape(rows, pool, columns * pool * 3)
    # One product pools the columns and mixes the colours. ONNX Runtime is slow to sum a short axis.
    sums = reduce(jnp.add, (strips[:, n] for n in range(pool))).reshape(rows * columns, -1)
    mixed = np.tile(MIXES, pool) / pool**2 @ sums.T
    brightness, red, cyan = jnp.log(mixed + DARK).reshape(3, rows, columns)
    planes = jnp.stack([brightness, HUE_GAIN * (red - cyan)])
    fine, coarse = (down[n] @ planes @ across[n] for n in (0, 1))
    return jnp.tanh((fine - coarse) / SATURATION).transpose(1, 2, 0)


def _blur(size: int, deviation: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((np.arange(size) - np.arange(size)[:, None]) / deviation) ** 2)
    weights = np.where(weights > 1e-6, weights, 0)  # Denormal numbers are slow.
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
