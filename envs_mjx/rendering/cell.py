"""Frames at the camera's resolution: the empty cell, with a coarse, translated arm laid over it."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array

from envs_mjx.arrays import Image, frame_by_frame, materialize, unchecked_take
from envs_mjx.randomization.sample import RandomizationSample
from envs_mjx.rendering.ray_casting import Frame
from envs_mjx.rendering.renderer import Photos, Renderer, draw_arms
from envs_mjx.rendering.scene import Scene
from envs_mjx.robots.arm import Pose

EDGE_STEEPNESS = 2.0  # Enlarging smears the arm's outline, and this takes most of that back.
FARTHEST = 10.0


class CellRenderer(Renderer):
    """Renders `scene`, any window of the camera's frame, with the empty cell as its backdrop.

    `coarse` is the whole frame at the translator's scale, on the backdrop that it was fitted to.
    """

    coarse: Scene = struct.field(kw_only=True)
    coarse_empty: Image = struct.field(kw_only=True)
    photographed: bool = struct.field(kw_only=True, pytree_node=False)

    @property
    def shows_a_cell(self) -> bool:
        return self.photographed

    def empty(self) -> Image:
        return self.scene.backdrop

    def observe(
        self,
        poses: Pose,
        samples: RandomizationSample,
        steps: Array,
        real_frames: Photos | None = None,
    ) -> Photos:
        def observe_one(each: tuple) -> Array:
            return Renderer.observe(self, *jax.tree.map(lambda leaf: leaf[None], each))[0]

        return frame_by_frame(observe_one, (poses, samples, steps, real_frames))

    def arms(self, poses: Pose, samples: RandomizationSample, steps: Array) -> tuple[Frame, Array]:
        coarse = self.coarse
        drawn = draw_arms(poses, samples, steps, coarse)
        simulated, mask, depth, shadow = materialize(tuple(vars(drawn).values()))
        backdrop = (1 - mask) * (1 - samples.shadow[:, None, None] * shadow)
        images = simulated + backdrop[..., None] * (self.coarse_empty - coarse.backdrop)
        if self.translator is not None:  # It works on the frame's centre square.
            side = min(mask.shape[1:])
            top, left = ((size - side) // 2 for size in mask.shape[1:])
            square = np.s_[:, top : top + side, left : left + side]
            images = images.at[square].set(self.translator(materialize(simulated[square])))
        layers = [*jnp.unstack(images - (1 - mask[..., None]) * self.coarse_empty, axis=-1)]
        layers += [mask, mask * jnp.minimum(depth, FARTHEST), shadow]
        large = self._enlarged(jnp.stack(layers, 1))
        paint, (soft_mask, depth, shadow) = large[:, :3], jnp.unstack(large[:, 3:], axis=1)
        mask = jnp.clip(EDGE_STEEPNESS * (soft_mask - 0.5) + 0.5, 0, 1)
        empty = self.scene.backdrop.transpose(2, 0, 1)
        change = paint - soft_mask[:, None] * empty
        # Shadows have no outline, and keep all of their change.
        kept = jnp.where(soft_mask > 0.05, mask / (soft_mask + 1e-6), 1)[:, None]
        images = materialize(empty + kept * change)
        return Frame(images.transpose(0, 2, 3, 1), mask, depth / (soft_mask + 1e-6), shadow), images

    def _enlarged(self, planes: Array) -> Array:
        """Upsample bilinearly to the scene's camera. A CPU blends only whole rows quickly."""
        small, large = self.coarse.camera, self.scene.camera

        def stretched(rows: Array, axis: int, pixels: int) -> Array:
            slopes = (np.arange(pixels) - large.centre[axis]) / large.focal[axis]
            places = jnp.clip(slopes * small.focal[axis] + small.centre[axis], 0, len(rows) - 1)
            first = jnp.minimum(places.astype(jnp.int32), len(rows) - 2)
            rows, first, fraction = materialize((rows, first, (places - first)[:, None]))
            before, after = (unchecked_take(rows, first + step) for step in (0, 1))
            return materialize(before + fraction * (after - before))

        columns = planes.transpose(3, 2, 0, 1).reshape(small.width, -1)
        wide = stretched(columns, 0, large.width).T.reshape(small.height, -1)
        whole = stretched(wide, 1, large.height)
        return whole.reshape(large.height, *planes.shape[:2], large.width).transpose(1, 2, 0, 3)
