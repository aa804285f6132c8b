"""Perception's two networks: one proposes positions, and one locates the target in a patch.

Both compare the frame with the empty cell, so that targets of every colour look alike. Their
convolutions are written as matrix products, whose gradients are fast on a CPU.
"""

from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from flax import nnx, struct
from jaxtyping import Array, Float

from nets.patches import neighbourhoods, to_patches
from nets.policy.controller import Mlp

CELL = 4  # The side, in pixels, of the grid cells that both networks work on.
RIM = 2  # Grid cells at each edge for which the proposer has no output.
DARK = 0.06  # Added before a logarithm or a ratio, so that noise in the dark stays small.
ARM_EDGE = 0.03  # Metres around the arm's outline over which its soft mask fades.
PROPOSER_WIDTH, CELL_WIDTH = 16, 24
PROPOSER_PLANES, LOCATOR_PLANES, COLOUR_FEATURES = 8, 7, 9


class Patches(struct.PyTreeNode):
    """Crops of a frame, with the same crops of the empty cell and of the arm's silhouette."""

    image: Float[Array, "batch 3 height width"]
    empty: Float[Array, "batch 3 height width"]
    arm: Float[Array, "batch height width"]  # Signed distance from its outline, in metres.

    @property
    def near_arm(self) -> Array:
        return jnp.clip(0.5 - self.arm / (2 * ARM_EDGE), 0.0, 1.0)


class Location(struct.PyTreeNode):
    """The locator's output. Positions are from the patch's centre, in nominal target sizes."""

    logit: Float[Array, "batch"]  # Of a target being there.
    centre: Float[Array, "batch 2"]
    foot: Float[Array, "batch 2"]  # The point of the table under its centre.
    log_error: Float[Array, "batch"]  # The log of the foot's expected error.
    heading: Float[Array, "batch 2"]  # The cosine and sine of a part's yaw times its symmetry.


class Proposer(nnx.Module):
    """A small fully convolutional network that gives a heat map of target centres."""

    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.cells = nnx.Linear(4 * PROPOSER_PLANES, PROPOSER_WIDTH, rngs=rngs)
        self.near = nnx.Linear(9 * PROPOSER_WIDTH, PROPOSER_WIDTH, rngs=rngs)
        self.far = nnx.Linear(9 * PROPOSER_WIDTH, 1, rngs=rngs)

    def __call__(self, patches: Patches) -> Float[Array, "batch rows columns"]:
        """Return the logit that a target is centred in each grid cell, less the `RIM`."""
        image, empty = (
            jnp.log(_average_pool(each) + DARK) for each in (patches.image, patches.empty)
        )
        change = image - empty
        hue = jnp.sum(jnp.abs(change - jnp.mean(change, 1, keepdims=True)), 1, keepdims=True)
        colour = image - jnp.mean(image, 1, keepdims=True)
        planes = jnp.concatenate(
            [2 * change, 2 * hue, colour, _average_pool(patches.near_arm[:, None])], 1
        )
        maps = nnx.relu(self.cells(to_patches(planes.transpose(0, 2, 3, 1), CELL // 2)))
        maps = nnx.relu(self.near(neighbourhoods(maps)))
        return self.far(neighbourhoods(maps))[..., 0]


class Locator(nnx.Module):
    """Regresses the target's position in one patch, and its own error."""

    def __init__(self, side: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.cells = nnx.Linear(CELL**2 * LOCATOR_PLANES, CELL_WIDTH, rngs=rngs)
        self.whole = nnx.Linear((side // CELL) ** 2 * CELL_WIDTH, width, rngs=rngs)
        self.context = nnx.Linear(COLOUR_FEATURES + 2, width, use_bias=False, rngs=rngs)
        self.head = Mlp(width, width, width, 8, rngs=rngs)

    def __call__(
        self, planes: Array, colours: Array, positions: Float[Array, "batch 2"]
    ) -> Location:
        """Take the outputs of `unmix_colours`, and each patch's position for perspective."""
        batch, _, side, _ = planes.shape
        cells = planes.reshape(batch, -1, side // CELL, CELL, side // CELL, CELL)
        cells = cells.transpose(0, 2, 4, 1, 3, 5).reshape(batch * (side // CELL) ** 2, -1)
        maps = nnx.relu(self.cells(cells)).reshape(batch, -1)
        context = self.context(jnp.concatenate([colours, positions], -1))
        out = self.head(nnx.relu(self.whole(maps) + context))
        centre = 0.5 * out[:, 1:3]
        return Location(
            4 * out[:, 0], centre, centre + 0.5 * out[:, 3:5], out[:, 5] - 2.0, out[:, 6:]
        )


class Perception(nnx.Module):
    def __init__(self, side: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.proposer, self.locator = Proposer(rngs=rngs), Locator(side, width, rngs=rngs)


def unmix_colours(patches: Patches) -> tuple[list[Array], Array]:
    """Return the locator's input planes, and features of the colour at each patch's centre.

    The planes express each pixel as a mix of that colour and the empty cell's. A shadow has none of
    the first, and a shaded face of the object has none of the second.
    """
    image, empty, side = patches.image, patches.empty, patches.image.shape[-1]
    middle = np.s_[..., side // 2 - CELL : side // 2 + CELL, side // 2 - CELL : side // 2 + CELL]
    change = jnp.log((image[middle] + DARK) / (empty[middle] + DARK))
    change = change - 0.7 * jnp.mean(change, 1, keepdims=True)  # Or shadows would dominate.
    taper = np.hanning(2 * CELL + 2)[1:-1].astype(np.float32)
    weights = jnp.sum(change * change, 1, keepdims=True) * np.outer(taper, taper) + 1e-6
    weights = weights / jnp.sum(weights, (2, 3), keepdims=True)
    colour, under = (jnp.sum(weights * each[middle], (2, 3)) for each in (image, empty))

    def dot(first: list[Array], second: list[Array]) -> Array:
        return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]

    def minus(first: list[Array], second: Iterable[Array]) -> list[Array]:
        return [a - b for a, b in zip(first, second, strict=True)]

    target = [colour[:, n, None, None] + DARK / 2 for n in range(3)]
    frame, background = ([each[:, n] + DARK / 2 for n in range(3)] for each in (image, empty))
    difference, contrast = minus(frame, background), minus(target, background)
    cover = dot(difference, contrast) / (dot(contrast, contrast) + 0.003)
    background_norm = dot(background, background)
    target_gain, frame_gain = (dot(each, background) / background_norm for each in (target, frame))
    target_hue = minus(target, (target_gain * channel for channel in background))
    frame_hue = minus(frame, (frame_gain * channel for channel in background))
    hue_cover = dot(frame_hue, target_hue) / (dot(target_hue, target_hue) + 0.002)
    residual = minus(frame_hue, (hue_cover * channel for channel in target_hue))
    brightness = frame[0] + frame[1] + frame[2]
    planes = [
        jnp.clip(cover, -1.0, 2.0),
        jnp.clip(hue_cover, -1.0, 2.0),
        jnp.clip(1 - frame_gain + hue_cover * target_gain, -2.0, 2.0),
        jnp.clip(frame_gain - 1, -1.0, 2.0),
        jnp.minimum(5 * jnp.sqrt(dot(residual, residual) + 1e-8), 2.0),
        patches.near_arm,
        # A shadow that has since gone shows in the empty cell's picture, but not in this plane.
        jnp.clip(brightness / jnp.mean(brightness, (1, 2), keepdims=True) - 1, -1.0, 2.0),
    ]
    logs = jnp.log(colour + DARK)
    tint = logs - jnp.mean(logs, 1, keepdims=True)
    return planes, jnp.concatenate([tint, 2 * colour - 1, 2 * (colour - under)], -1)


def _average_pool(planes: Array) -> Array:
    *rest, height, width = planes.shape
    rows = planes.reshape(*rest, height // 2, 2, width)
    pairs = (rows[..., 0, :] + rows[..., 1, :]).reshape(*rest, height // 2, width // 2, 2)
    return (pairs[..., 0] + pairs[..., 1]) / 4
