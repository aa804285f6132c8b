"""SICGAN's generator: demodulated convolutions around residual blocks."""

from itertools import pairwise

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from nets.demodulated import DemodulatedConv
from nets.patches import Maps, to_patches, to_pixels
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
        self.source = nnx.Param(to_patches(source[None], patch))
        self.target = nnx.Param(to_patches(target[None], patch))
        self.position = nnx.Param(jnp.zeros((*self.source.shape[:3], width)))
        self.recolour = nnx.Param(jnp.zeros((2, 3, 3)))

    def compose(self, change: Maps, layer: Maps) -> Maps:
        """Fade the backdrop and add paint: a colour map of each pixel, plus the network's layer."""
        each_pixel = jnp.eye(self.patch**2)
        fade, paint = (change @ jnp.kron(each_pixel, colours) for colours in self.recolour[...])
        more_fade, more_paint = jnp.split(layer, 2, -1)
        return self.target[...] * (1 - fade - more_fade) + paint + more_paint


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
        self.blocks = nnx.List(
            [ResidualBlock(widths[-1], rngs=rngs) for _ in range(settings.blocks)]
        )
        self.up = nnx.List([DemodulatedConv(b, a, 3, scale=2, rngs=rngs) for a, b in levels[::-1]])
        outputs, small = (6 if settings.backdrop else 3) * patch**2, nnx.initializers.normal(0.002)
        self.last = nnx.Conv(widths[0], outputs, (edge, edge), kernel_init=small, rngs=rngs)

    def __call__(self, images: Float[Array, "batch height width 3"]) -> Array:
        patches = to_patches(images, self.patch)
        change = CONTRAST * (
            patches - (0.5 if self.backdrop is None else self.backdrop.source[...])
        )
        maps = self.stem(change)
        maps = nnx.relu(maps if self.backdrop is None else maps + self.backdrop.position[...])
        for down in self.down:
            maps = nnx.relu(down(maps))
        for block in self.blocks:
            maps = block(maps)
        for up in self.up:
            maps = nnx.relu(up(maps))
        layer = self.last(maps)
        if self.backdrop is None:
            return to_pixels(jnp.tanh(layer) / 2 + 0.5, self.patch)
        return to_pixels(self.backdrop.compose(change, layer), self.patch)
