"""Undoing a camera's knock: sliding each frame by whole pixels until its still parts line up."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

REACH_SHARE = 8  # The frame's side over the largest slide: about 5.5 degrees for a usual lens.
WINDOW, DIM, STRONGEST = 5, 20.0, 0.06
STAY = 1e-3  # Where nothing tells one slide from another, the least wins.

Frames = Float[Array, "batch side side 3"]  # From 0 to 255, in any type.


class Steadier(nnx.Module):
    """`views` show the arm in many poses, so that only what is still survives their mean."""

    def __init__(self, views: Frames) -> None:
        self.still = nnx.Variable(_detail(views).mean(0))

    def __call__(self, frames: Frames) -> tuple[Frames, Float[Array, "batch 2"]]:
        """The frames slid back, and by how many pixels, across and down, they had been off."""
        side = frames.shape[1]
        reach = side // REACH_SHARE
        slides, inner = range(2 * reach + 1), side - 2 * reach
        # Rows are slid in the frame and columns in the template, which makes all one product.
        detail, template = _detail(frames), self.still[reach:-reach, reach:-reach]
        rows = jnp.stack([detail[:, n : n + inner].reshape(-1, inner * side) for n in slides], 1)
        columns = [jnp.pad(template, ((0, 0), (n, 2 * reach - n))).reshape(-1) for n in slides]
        scores = (rows @ jnp.stack(columns, 1)).reshape(-1, len(slides) ** 2)
        grid = np.indices((len(slides),) * 2, np.float32)[::-1].reshape(2, -1).T
        best = jnp.argmax(scores - STAY * np.abs(grid - reach).sum(-1), -1)
        offsets = jnp.sum((best[:, None] == np.arange(len(grid)))[..., None] * grid, 1)
        for axis, offset in ((1, offsets[:, 1]), (2, offsets[:, 0])):
            frames = _cut(frames, axis, offset, reach)
        return frames, offsets - reach


def _detail(frames: Frames) -> Float[Array, "batch side side"]:
    """Brightness against its surroundings. It is capped, so that no new object can outvote it."""
    grey, side = jnp.sum(frames.astype(jnp.float32), -1) / 3, frames.shape[1]
    near = np.abs(np.arange(side) - np.arange(side)[:, None]) <= WINDOW // 2
    means = (near / near.sum(0)).astype(np.float32)
    around = ((grey @ means).swapaxes(1, 2) @ means).swapaxes(1, 2)
    return jnp.clip((grey - around) / (around + DIM), -STRONGEST, STRONGEST)


def _cut(frames: Frames, axis: int, offset: Array, reach: int) -> Frames:
    """From each frame with a mirrored rim, the stretch at its offset. It halves its way there."""
    side, spare = frames.shape[axis], 2 * reach
    frames = jnp.take(frames, np.pad(np.arange(side), reach, "reflect"), axis=axis)
    before = (slice(None),) * axis
    while spare:
        step = (spare + 1) // 2
        later, spare = offset >= step, spare - step
        ahead, behind = (frames[(*before, slice(n, n + side + spare))] for n in (step, 0))
        frames, offset = jnp.where(later[:, None, None, None], ahead, behind), offset - step * later
    return frames
