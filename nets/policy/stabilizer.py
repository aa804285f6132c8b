"""Undoing a shift of the camera, by aligning each frame with the empty cell's picture.

A search over turns finds the rough shift, and Gauss-Newton then fits a homography. Only a few
thousand points with detail are compared.
"""

from functools import partial
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from nets.policy.perception import DARK

Homography = Float[Array, "3 3"]
Fit = tuple[Homography, Float[Array, "8"]]  # With the sum of its steps.

MOST_DEGREES, SEARCH_STEP, MOST_TURNS = 18.0, 1.5, 700  # The step is in the coarse level's pixels.
SHIFT_COST = 0.1  # Of the match, at the largest turn. In a repeating pattern the least one wins.
# For each level: about how many rows it has, its blur in its own pixels, and its points.
LEVELS, STEPS, SEARCH_STRIDE = ((60, 1.1, 768), (120, 0.7, 2048)), 5, 2
SURROUND = 4.0  # Times the blur: slower changes than this are light, and not detail.
STRONG = 0.06  # Detail levels off here, so that a few hard edges do not outvote the texture.
FAINT = 0.1  # Of that level: what noise alone may give.
OUTLIER, RESIDUAL = 0.5, 0.3
OVERSHOOT = 1.5  # Where the detail has changed it does not pull, so whole steps fall short.
# A bare cell in poor light matches weakly. A large turn must match better, as it may be by chance.
LEAST_MATCH, LEAST_FAR_MATCH, SMALL_TURN, LARGE_TURN = 0.28, 0.55, 0.08, 0.12
TURN, BEND = 0.1, 0.008  # Typical sizes of a homography's turn, and of its other five parts.


def _generators() -> np.ndarray:
    """Three turns, and the five changes that moving the camera adds for a plane."""
    units = np.eye(3, dtype=np.float32)
    pairs = [np.outer(units[a], units[b]) for a, b in ((0, 2), (1, 2), (0, 1))]
    stretches = [np.diag(units[0]), np.diag(units[1])]
    return np.stack([*(p - p.T for p in pairs), *(p + p.T for p in pairs), *stretches])


GENERATORS = _generators()
STIFFNESS = (RESIDUAL / np.array([TURN] * 3 + [BEND] * 5, np.float32)) ** 2


class Level(struct.PyTreeNode):
    """The empty cell's detail at one scale. Points are in the camera's frame, one metre ahead."""

    down: Float[Array, "2 rows rows"]  # The two blurs, along each axis.
    across: Float[Array, "2 columns columns"]
    intrinsics: Float[Array, "3 3"]
    points: Float[Array, "3 points"]
    detail: Float[Array, "points"]
    slopes: Float[Array, "8 points"]  # Of the detail, by each generator.
    weights: Float[Array, "points"]
    axes: Float[Array, "points 2"]  # How much of each point's slope is across, and how much down.
    inverse: Float[Array, "8 8"]  # Of the normal equations, were every point an inlier.
    pool: int = struct.field(pytree_node=False)

    def improve(self, detail: Array, free: Array, fit: Fit, _: None) -> tuple[Fit, Array]:
        """One step of Gauss-Newton. Also gives the match before it."""
        homography, bend = fit
        seen, inside = bilinear(detail[..., None], self.intrinsics @ homography @ self.points)
        weights, error = inside * free * self.weights, seen[:, 0] - self.detail
        weighted = self.slopes * (weights / (1 + jnp.square(error / OUTLIER)))
        normal = weighted @ self.slopes.T + np.diag(STIFFNESS)
        # ONNX has no solver. The series that corrects `inverse` doubles in length with each pass.
        step = -OVERSHOOT * self.inverse @ (weighted @ error + STIFFNESS * bend)
        rest = np.eye(8, dtype=np.float32) - self.inverse @ normal
        for _pass in range(5):
            step, rest = step + rest @ step, rest @ rest
        change = (step @ GENERATORS.reshape(8, 9)).reshape(3, 3)
        fit = homography + homography @ change, bend + step
        return fit, jnp.min(_matches(self.detail, seen[:, 0], weights, self.axes))


class Stabilizer(struct.PyTreeNode):
    levels: tuple[Level, ...]
    turns: Float[Array, "turns 3 3"]
    lookups: Int[Array, "turns points"]  # Where each turn puts the first level's points.
    inside: Float[Array, "turns points"]
    costs: Float[Array, "turns"]

    @classmethod
    def of(cls, empty: np.ndarray, intrinsics: np.ndarray, trust: np.ndarray) -> "Stabilizer":
        """`trust`, from 0 to 1, is how much each pixel of the empty cell should count."""
        levels = tuple(_level(empty.mean(-1), intrinsics, trust, *each) for each in LEVELS)
        first, most = levels[0], np.radians(MOST_DEGREES)
        step = max(SEARCH_STEP / first.intrinsics[0, 0], most * np.sqrt(np.pi / MOST_TURNS))
        angles = step * np.arange(-(most // step), most // step + 1)
        axes = np.array([(x, y, 0) for x in angles for y in angles if np.hypot(x, y) <= most])
        turns = np.array([cv2.Rodrigues(axis)[0] for axis in axes], np.float32)
        x, y, z = (first.intrinsics @ turns @ first.points[:, ::SEARCH_STRIDE]).swapaxes(0, 1)
        rows, columns = first.down.shape[1], first.across.shape[1]
        x, y = np.round(x / z), np.round(y / z)
        inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        lookups = (inside * (y * columns + x)).astype(np.int32)
        costs = np.float32(SHIFT_COST * np.linalg.norm(axes, axis=1) / most)
        return cls(levels, turns, lookups, np.float32(inside), costs)  # type: ignore[arg-type]

    def __call__(self, grey: Array, free: list[Array]) -> tuple[Homography, Array]:
        """From the calibrated camera's rays to the frame's, and whether the two then match.

        `free` is 0 at those of each level's points which the arm covers.
        """
        details = [_detail(grey, level.down, level.across, level.pool) for level in self.levels]
        first = self.levels[0]
        seen = jnp.take(details[0].reshape(-1), self.lookups, 0, mode="clip")
        weights = self.inside * (first.weights * free[0])[::SEARCH_STRIDE]
        wanted, axes = first.detail[::SEARCH_STRIDE], first.axes[::SEARCH_STRIDE]
        scores = jnp.mean(_matches(wanted, seen, weights, axes), -1) - self.costs
        fit = jnp.take(self.turns, jnp.argmax(scores), 0), jnp.zeros(8)
        matches = []
        for level, detail, clear in zip(self.levels, details, free, strict=True):
            fit, match = jax.lax.scan(partial(level.improve, detail, clear), fit, length=STEPS)
            matches.append(match[-1])
        turn = jnp.sqrt(jnp.sum(jnp.square(fit[0][:2, 2])))
        far = jnp.clip((turn - SMALL_TURN) / (LARGE_TURN - SMALL_TURN), 0.0, 1.0)
        return fit[0], matches[0] > LEAST_MATCH + far * (LEAST_FAR_MATCH - LEAST_MATCH)


def bilinear(image: Array, points: Float[Array, "3 points"]) -> tuple[Array, Array]:
    """An image's channels at homogeneous pixels, and 1 for those that are inside it."""
    height, width, channels = image.shape
    wanted_x, wanted_y = points[0] / points[2], points[1] / points[2]
    x, y = jnp.clip(wanted_x, 0.0, width - 1.001), jnp.clip(wanted_y, 0.0, height - 1.001)
    left, top = jnp.floor(x), jnp.floor(y)
    first, flat = (top * width + left).astype(jnp.int32), image.reshape(-1, channels)
    a, b, c, d = (jnp.take(flat, first + n, 0, mode="clip") for n in (0, 1, width, width + 1))
    across, down = (x - left)[:, None], (y - top)[:, None]
    upper, lower = a + across * (b - a), c + across * (d - c)
    inside = jnp.where(jnp.abs(wanted_x - x) + jnp.abs(wanted_y - y) < 0.5, 1.0, 0.0)
    return upper + down * (lower - upper), inside


def _matches(first: Array, second: Array, weights: Array, axes: Array) -> Array:
    """1 if they are the same or both blank, and about 0 if they are unrelated.

    It is for each axis apart, since a horizon matches however far along it the view has slid.
    """
    # No point counts for more than its own detail, or one new object's edges would outweigh all.
    weights = weights * (jnp.abs(first) + FAINT)
    apart = jnp.square(first - second) / (first * first + second * second + FAINT**2)
    return 1 - ((weights * apart) @ axes) / (weights @ axes + 1e-6)


def _level(
    grey: np.ndarray, intrinsics: np.ndarray, trust: np.ndarray, rows: int, blur: float, count: int
) -> Level:
    pool = max(round(min(grey.shape) / rows), 1)
    height, width = np.array(grey.shape) // pool
    down, across = (np.stack([_blur(n, blur), _blur(n, SURROUND * blur)]) for n in (height, width))
    scale = np.array([[1, 0, (1 - pool) / 2], [0, 1, (1 - pool) / 2], [0, 0, pool]]) / pool
    own = (scale @ intrinsics).astype(np.float32)
    detail = np.asarray(_detail(grey, down, across := across.swapaxes(1, 2), pool))
    weights = cv2.resize(trust, (width, height), interpolation=cv2.INTER_AREA)
    weights = cv2.erode(weights, np.ones((3, 3)))
    weights = np.pad(weights[2:-2, 2:-2], 2)
    dy, dx = np.gradient(detail)
    # Half are the steepest across and half down, or a horizon alone would take them all.
    # Chance spreads them out.
    luck = np.random.default_rng(0).uniform(0.3, 1, detail.shape)
    ranks = [np.argsort(-(weights * luck * np.abs(slope)).ravel()) for slope in (dx, dy)]
    chosen = np.unique([rank[: count // 2] for rank in ranks])
    y, x = np.divmod(chosen, width)
    points = np.linalg.solve(own, [x, y, np.ones_like(x)])
    moves = GENERATORS @ points
    flow = (moves[:, :2] - points[:2] * moves[:, 2:]) * own.diagonal()[:2, None]
    slopes = flow[:, 0] * dx[y, x] + flow[:, 1] * dy[y, x]
    inverse = np.linalg.inv(slopes * weights[y, x] @ slopes.T + np.diag(STIFFNESS))
    steep = np.square([dx[y, x], dy[y, x]]).T
    parts: dict[str, Any] = {
        "down": down,
        "across": across,
        "intrinsics": own,
        "axes": (steep / (steep.sum(1, keepdims=True) + 1e-12)) ** 2,
        "inverse": inverse,
        "points": points,
        "detail": detail[y, x],
        "slopes": slopes,
        "weights": weights[y, x],
    }
    return Level(**{name: part.astype(np.float32) for name, part in parts.items()}, pool=pool)


@partial(jax.jit, static_argnums=3)
def _detail(grey: Array, down: Array, across: Array, pool: int) -> Array:
    rows, columns = down.shape[1], across.shape[1]
    strips = grey[: rows * pool, : columns * pool].reshape(rows, pool, columns * pool)
    small = jnp.log(jnp.mean(jnp.mean(strips, 1).reshape(rows, columns, pool), 2) + DARK)
    fine, coarse = (down[n] @ small @ across[n] for n in (0, 1))
    return jnp.tanh((fine - coarse) / STRONG)


def _blur(size: int, deviation: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((np.arange(size) - np.arange(size)[:, None]) / deviation) ** 2)
    weights = np.where(weights > 1e-6, weights, 0)  # Denormal numbers are slow.
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
