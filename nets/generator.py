"""SICGAN's generator: demodulated convolutions around residual blocks."""

from itertools import pairwise

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nets.demodulated import DemodulatedConv, Maps
from nets.settings import GeneratorSettings

Image = Float[Array, "height width 3"]

CONTRAST = 2.0


class ResidualBlock(nnx.Module):
    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        self.first = DemodulatedConv(width, width, 3, rngs=rngs)
        self.second = DemodulatedConv(width, width, 3, rngs=rngs)

    def __call__(self, maps: Maps) -> Maps:
        return maps + self.second(nnx.relu(self.first(maps)))


class Backdrop(nnx.Module):
    """What a fixed camera always sees, in both domains, and how the arm is laid over it."""

    def __init__(self, source: Image, target: Image, patch: int, width: int) -> None:
        self.patch = patch
        self.source = nnx.Param(source)
        self.target = nnx.Param(target)
        self.position = nnx.Param(jnp.zeros((len(source) // patch, source.shape[1] // patch, width)))
        self.recolour = nnx.Param(jnp.zeros((3, 4)))

    def compose(self, change: Array, layer: Array) -> Array:
        """Fade the backdrop and add paint: a colour map of each pixel, plus the network's layer."""
        mixed = layer + sum(change[:, i, None] * self.recolour[i][:, None, None] for i in range(3))
        target = jnp.moveaxis(self.target[...], -1, 0)
        return target * (1 - mixed[:, 3:]) + mixed[:, :3]


class Generator(nnx.Module):
    """Translates images, from 0 to 1. `source` and `target` are each domain's empty scene."""

    def __init__(
        self, settings: GeneratorSettings, source: Image, target: Image, *, rngs: nnx.Rngs
    ) -> None:
        patch, widths, edge = settings.patch, settings.widths, settings.edge_kernel
        self.patch = patch
        self.backdrop = Backdrop(source, target, patch, widths[0]) if settings.backdrop else None
        self.stem = DemodulatedConv(3 * patch**2, widths[0], edge, rngs=rngs)
        levels = list(pairwise(widths))
        self.down = nnx.List([DemodulatedConv(a, b, 3, scale=0.5, rngs=rngs) for a, b in levels])
        self.blocks = nnx.List([ResidualBlock(widths[-1], rngs=rngs) for _ in range(settings.blocks)])
        self.up = nnx.List([DemodulatedConv(b, a, 3, scale=2, rngs=rngs) for a, b in levels[::-1]])
        outputs, small = (3 + settings.backdrop) * patch**2, nnx.initializers.normal(0.002)
        self.last = nnx.Conv(widths[0], outputs, (edge, edge), kernel_init=small, rngs=rngs)

    def __call__(self, images: Float[Array, "batch height width 3"]) -> Array:
        change = CONTRAST * (images - (0.5 if self.backdrop is None else self.backdrop.source[...]))
        maps = self.stem(_to_patches(change, self.patch))
        maps = nnx.relu(maps if self.backdrop is None else maps + self.backdrop.position[...])
        for down in self.down:
            maps = nnx.relu(down(maps))
        for block in self.blocks:
            maps = block(maps)
        for up in self.up:
            maps = nnx.relu(up(maps))
        layer = _to_planes(self.last(maps), self.patch)
        if self.backdrop is None:
            return jnp.moveaxis(jnp.tanh(layer) / 2 + 0.5, 1, -1)
        return jnp.moveaxis(self.backdrop.compose(jnp.moveaxis(change, -1, 1), layer), 1, -1)


def _to_patches(images: Array, patch: int) -> Maps:
    batch, height, width, channels = images.shape
    strips = images.reshape(-1, patch, width // patch, patch * channels).swapaxes(1, 2)
    return strips.reshape(batch, height // patch, width // patch, -1)


def _to_planes(maps: Maps, patch: int) -> Float[Array, "batch channels height width"]:
    batch, rows, columns, _ = maps.shape
    squares = maps.reshape(batch, rows, columns, -1, patch, patch)
    return squares.transpose(0, 3, 1, 4, 2, 5).reshape(batch, -1, rows * patch, columns * patch)
