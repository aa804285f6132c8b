"""Perception's two networks. One proposes spots, and the other locates the target in a patch.

Both compare the frame with the empty cell, so that every colour of target looks alike. Their
convolutions are matrix products, whose gradients are fast on a CPU.
"""

import jax.numpy as jnp
import numpy as np
from flax import nnx, struct
from jaxtyping import Array, Float

from nets.patches import Maps, to_patches
from nets.policy.controller import Mlp

CELL = 4  # Pixels along the side of the squares that both networks work on.
RIM = 2  # Cells at each edge for which the proposer has no output.
DARK = 0.06  # Added before a logarithm or a ratio, so that noise in the dark stays small.
ARM_EDGE = 0.03  # Metres around the arm's outline over which it fades.
PROPOSER_WIDTH, CELL_WIDTH = 16, 24
PROPOSER_PLANES, LOCATOR_PLANES, COLOUR_FEATURES = 8, 7, 9


class Patches(struct.PyTreeNode):
    """Windows of a frame, with what is known of them beforehand."""

    image: Float[Array, "batch 3 height width"]
    empty: Float[Array, "batch 3 height width"]
    arm: Float[Array, "batch height width"]  # Metres outside the arm's outline.

    @property
    def near_arm(self) -> Array:
        return jnp.clip(0.5 - self.arm / (2 * ARM_EDGE), 0.0, 1.0)


class Located(struct.PyTreeNode):
    """Lengths are in the usual target's sizes, from a patch's middle."""

    logit: Float[Array, "batch"]  # That a target is there.
    centre: Float[Array, "batch 2"]
    foot: Float[Array, "batch 2"]  # The point of the table under its centre.
    log_error: Float[Array, "batch"]  # The foot's expected error.


class Proposer(nnx.Module):
    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.cells = nnx.Linear(4 * PROPOSER_PLANES, PROPOSER_WIDTH, rngs=rngs)
        self.near = nnx.Linear(9 * PROPOSER_WIDTH, PROPOSER_WIDTH, rngs=rngs)
        self.far = nnx.Linear(9 * PROPOSER_WIDTH, 1, rngs=rngs)

    def __call__(self, patches: Patches) -> Float[Array, "batch rows columns"]:
        """For each cell but those of the `RIM`, the logit that a target's centre is there."""
        image, empty = (jnp.log(_halved(each) + DARK) for each in (patches.image, patches.empty))
        change = image - empty
        hue = jnp.sum(jnp.abs(change - jnp.mean(change, 1, keepdims=True)), 1, keepdims=True)
        colour = image - jnp.mean(image, 1, keepdims=True)
        planes = jnp.concatenate(
            [2 * change, 2 * hue, colour, _halved(patches.near_arm[:, None])], 1
        )
        maps = nnx.relu(self.cells(to_patches(planes.transpose(0, 2, 3, 1), CELL // 2)))
        maps = nnx.relu(self.near(_neighbourhoods(maps)))
        return self.far(_neighbourhoods(maps))[..., 0]


class Locator(nnx.Module):
    def __init__(self, side: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.cells = nnx.Linear(CELL**2 * LOCATOR_PLANES, CELL_WIDTH, rngs=rngs)
        self.whole = nnx.Linear((side // CELL) ** 2 * CELL_WIDTH, width, rngs=rngs)
        self.context = nnx.Linear(COLOUR_FEATURES + 2, width, use_bias=False, rngs=rngs)
        self.head = Mlp(width, width, width, 6, rngs=rngs)

    def __call__(self, planes: Array, colours: Array, places: Float[Array, "batch 2"]) -> Located:
        """Takes `unmixed` patches, and where each is in the view, which tells its perspective."""
        batch, _, side, _ = planes.shape
        cells = planes.reshape(batch, -1, side // CELL, CELL, side // CELL, CELL)
        cells = cells.transpose(0, 2, 4, 1, 3, 5).reshape(batch * (side // CELL) ** 2, -1)
        maps = nnx.relu(self.cells(cells)).reshape(batch, -1)
        context = self.context(jnp.concatenate([colours, places], -1))
        out = self.head(nnx.relu(self.whole(maps) + context))
        centre = 0.5 * out[:, 1:3]
        return Located(4 * out[:, 0], centre, centre + 0.5 * out[:, 3:5], out[:, 5] - 2.0)


class Perception(nnx.Module):
    def __init__(self, side: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.proposer, self.locator = Proposer(rngs=rngs), Locator(side, width, rngs=rngs)


def unmixed(patches: Patches) -> tuple[list[Array], Array]:
    """Each pixel as so much of the colour in the patch's middle, and so much of the empty cell.

    A shadow has none of the first, and a shaded face none of the second. Also gives that colour.
    """
    image, empty, side = patches.image, patches.empty, patches.image.shape[-1]
    middle = np.s_[..., side // 2 - CELL : side // 2 + CELL, side // 2 - CELL : side // 2 + CELL]
    change = jnp.log((image[middle] + DARK) / (empty[middle] + DARK))
    change = change - 0.7 * jnp.mean(change, 1, keepdims=True)  # Or a shadow would win.
    taper = np.hanning(2 * CELL + 2)[1:-1].astype(np.float32)
    weights = jnp.sum(change * change, 1, keepdims=True) * np.outer(taper, taper) + 1e-6
    weights = weights / jnp.sum(weights, (2, 3), keepdims=True)
    colour, under = (jnp.sum(weights * each[middle], (2, 3)) for each in (image, empty))

    def dot(first: list[Array], second: list[Array]) -> Array:
        return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]

    own = [colour[:, n, None, None] + DARK / 2 for n in range(3)]
    seen, cell = ([each[:, n] + DARK / 2 for n in range(3)] for each in (image, empty))
    moved = [now - before for now, before in zip(seen, cell, strict=True)]
    way = [thing - before for thing, before in zip(own, cell, strict=True)]
    cover = dot(moved, way) / (dot(way, way) + 0.003)
    cell_cell = dot(cell, cell)
    own_part, seen_part = dot(own, cell) / cell_cell, dot(seen, cell) / cell_cell
    own_hue = [thing - own_part * before for thing, before in zip(own, cell, strict=True)]
    seen_hue = [now - seen_part * before for now, before in zip(seen, cell, strict=True)]
    of_own = dot(seen_hue, own_hue) / (dot(own_hue, own_hue) + 0.002)
    rest = [now - of_own * thing for now, thing in zip(seen_hue, own_hue, strict=True)]
    brightness = seen[0] + seen[1] + seen[2]
    planes = [
        jnp.clip(cover, -1.0, 2.0),
        jnp.clip(of_own, -1.0, 2.0),
        jnp.clip(1 - seen_part + of_own * own_part, -2.0, 2.0),
        jnp.clip(seen_part - 1, -1.0, 2.0),
        jnp.minimum(5 * jnp.sqrt(dot(rest, rest) + 1e-8), 2.0),
        patches.near_arm,
        # A shadow that has gone leaves a patch in the empty cell, and none in the frame.
        jnp.clip(brightness / jnp.mean(brightness, (1, 2), keepdims=True) - 1, -1.0, 2.0),
    ]
    logs = jnp.log(colour + DARK)
    tint = logs - jnp.mean(logs, 1, keepdims=True)
    return planes, jnp.concatenate([tint, 2 * colour - 1, 2 * (colour - under)], -1)


def _halved(planes: Array) -> Array:
    *rest, height, width = planes.shape
    rows = planes.reshape(*rest, height // 2, 2, width)
    pairs = (rows[..., 0, :] + rows[..., 1, :]).reshape(*rest, height // 2, width // 2, 2)
    return (pairs[..., 0] + pairs[..., 1]) / 4


def _neighbourhoods(maps: Maps) -> Maps:
    _, rows, columns, _ = maps.shape
    around = [maps[:, y : rows - 2 + y, x : columns - 2 + x] for y in range(3) for x in range(3)]
    return jnp.concatenate(around, -1)
