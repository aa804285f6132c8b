"""The arm's outline in a frame, from its joints alone."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from envs_mjx.arrays import Plane, materialize, rotate
from envs_mjx.rendering.camera import Pinhole
from envs_mjx.robots.arm import Capsules

NEAREST, FAR_OUTSIDE = 0.05, 1.0  # Metres.
GRID_STEP = 4  # Pixels. Distances change smoothly, so those between are interpolated.


class Silhouette(struct.PyTreeNode):
    """Each capsule's two ends, as the camera sees them."""

    x: Float[Array, "2 shapes"]
    y: Float[Array, "2 shapes"]
    depth: Float[Array, "2 shapes"]
    radius: Float[Array, "shapes"]
    focal: Float[Array, ""]

    @classmethod
    def of(cls, camera: Pinhole, shapes: Capsules) -> "Silhouette":
        seen = rotate(camera.rotation, jnp.stack([shapes.start, shapes.end]) - camera.position)
        depth = jnp.maximum(seen[..., 2], NEAREST)
        x, y = (camera.focal[n] * seen[..., n] / depth + camera.centre[n] for n in (0, 1))
        return cls(*materialize((x, y, depth)), shapes.radius, camera.focal[0])

    def distance(self, x: Array, y: Array, nearer_than: Array | None = None) -> Array:
        """Return the metres by which these pixels' rays miss the arm. Negative is inside."""
        (x0, x1), (y0, y1), (near, far) = (part[..., None] for part in (self.x, self.y, self.depth))
        dx, dy = x1 - x0, y1 - y0
        along = jnp.clip(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy + 1e-6), 0.0, 1.0)
        across, down = x - x0 - along * dx, y - y0 - along * dy
        depth = near + along * (far - near)
        miss = jnp.sqrt(across * across + down * down) * depth / self.focal - self.radius[:, None]
        if nearer_than is not None:
            miss = jnp.where(depth < nearer_than, miss, FAR_OUTSIDE)
        return jnp.min(materialize(miss), 0)

    def distances(
        self, corner: Array, shape: tuple[int, ...], nearer_than: Array | None = None
    ) -> Plane:
        """Return `distance` over a window of this shape, whose first pixel is `corner` (x, y)."""
        rows, columns = (np.arange(0, side + GRID_STEP, GRID_STEP, dtype="f4") for side in shape)
        x, y = (grid.ravel() for grid in np.meshgrid(columns, rows))
        coarse = self.distance(x + corner[0], y + corner[1], nearer_than)
        down, across = (
            np.maximum(1 - np.abs(np.arange(side)[:, None] - knots) / GRID_STEP, 0).astype("f4")
            for side, knots in zip(shape, (rows, columns), strict=True)
        )
        return down @ jnp.minimum(coarse, 0.2).reshape(len(rows), len(columns)) @ across.T
