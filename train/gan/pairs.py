"""Photos paired with simulated frames of the same poses, under a matching light."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from envs_mjx.rendering.ray_casting import Frame, render
from envs_mjx.rendering.scene import Scene
from envs_mjx.robots.arm import Capsules
from train.calibration.light_match import match_light, median_background
from train.calibration.photo_model import exposures
from train.devices import brief_jit

SAMPLE = 64  # The number of photos from which the light and the empty cell are estimated.


@dataclass(frozen=True)
class Pairs:
    """Frames are rendered on demand, always `chunk` at a time, so the renderer compiles once."""

    scene: Scene
    joints: np.ndarray
    photos: np.ndarray  # uint8
    exposure: np.ndarray
    empty_cell: np.ndarray  # The photos with the arm taken out, from 0 to 1.
    posed: bool  # False: the joints are not those of the photos.
    chunk: int

    def drawn(self, rows: np.ndarray) -> Frame:
        return in_chunks(lambda joints: draw(self.scene, joints)[1], self.chunk, self.joints[rows])

    def real(self, rows: np.ndarray) -> np.ndarray:
        """Return photos from 0 to 1, with a common exposure and white balance."""
        return self.photos[rows] / (255 * self.exposure[rows])


def pair_up(scene: Scene, photos: np.ndarray, joints: np.ndarray, posed: bool, chunk: int) -> Pairs:
    """If the photos' joint angles are known (`posed`), the scene's light is fitted to them."""
    joints, rows = joints.astype(np.float32), np.linspace(0, len(photos) - 1, SAMPLE).astype(int)
    shapes, frames = in_chunks(lambda poses: draw(scene, poses), chunk, joints[rows])
    masks = frames.mask * posed
    usual = median_background(photos[rows] / np.float32(255), masks)
    pieces = np.array_split(photos, len(photos) // SAMPLE + 1)
    exposure = np.concatenate([exposures(piece / np.float32(255), usual) for piece in pieces])
    pairs = Pairs(scene, joints, photos, exposure, usual, posed, chunk)
    real = pairs.real(rows)
    empty = median_background(real, masks)
    lit = match_light(scene, shapes, real, masks, empty) if posed else scene
    return replace(pairs, scene=lit, empty_cell=empty)


@brief_jit
def draw(scene: Scene, joints: Array) -> tuple[Capsules, Frame]:
    shapes = jax.vmap(scene.arm.pose)(joints).shapes
    return shapes, jax.vmap(render, (None, 0))(scene, shapes)


def in_chunks(function: Callable[..., Any], size: int, *arguments: Any) -> Any:
    """Map a batched function over any number of rows, in calls of exactly `size`, to NumPy."""
    count, results = len(jax.tree.leaves(arguments)[0]), []
    for first in range(0, count, size):
        rows = np.arange(first, first + size) % count
        chunk = jax.tree.map(lambda leaf, rows=rows: leaf[rows], arguments)
        results.append(jax.device_get(function(*chunk)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)
