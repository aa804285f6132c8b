"""The residual generator of SICGAN and CycleGAN, and the choice among all generators."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pkgutil import resolve_name

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from nets.gan.demodulated import DemodulatedConv
from nets.gan.uvcgan import UvcganGenerator
from nets.layers import NormalizedConv
from nets.patches import Maps, to_patches, to_pixels
from nets.settings import GeneratorSettings

Image = Float[Array, "height width 3"]

CONTRAST, RIDGE = 2.0, 0.1


class ResidualBlock(nnx.Module):
    def __init__(self, conv: Callable[..., nnx.Module], width: int) -> None:
        self.first, self.second = conv(width, width, 3), conv(width, width, 3)

    def __call__(self, maps: Maps) -> Maps:
        return maps + self.second(nnx.relu(self.first(maps)))


class Backdrop(nnx.Module):
    """The learned static background of both domains, and how the arm is composited over it."""

    def __init__(self, source: Image, target: Image, patch: int, width: int) -> None:
        self.patch = patch
        self.source = nnx.Param(to_patches(source[None], patch))
        self.target = nnx.Param(to_patches(target[None], patch))
        self.position = nnx.Param(jnp.zeros((*self.source.shape[:3], width)))
        self.recolour = nnx.Param(jnp.zeros((2, 3, 3)))

    def start_opaque(self, change: np.ndarray, mask: np.ndarray, paint: np.ndarray) -> None:
        """Fit the per-pixel maps to the arm's mask and colours, from the source's `change`.

        From zeros, the arm stays see-through wherever no training photo had it.
        """
        inputs = CONTRAST * change.reshape(-1, 3)
        wanted = np.stack(np.broadcast_arrays(mask[..., None], paint)).reshape(2, -1, 3)
        maps = np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(3), inputs.T @ wanted)
        self.recolour = nnx.Param(jnp.asarray(np.float32(maps)))

    def compose(self, change: Maps, layer: Maps) -> Maps:
        """Fade the background and add colour. Each is a per-pixel map plus the network's output."""
        each_pixel = jnp.eye(self.patch**2)
        fade, paint = (change @ jnp.kron(each_pixel, colours) for colours in self.recolour[...])
        more_fade, more_paint = jnp.split(layer, 2, -1)
        return self.target[...] * (1 - fade - more_fade) + paint + more_paint


class ResidualGenerator(nnx.Module):
    """Translates images, from 0 to 1. `source` and `target` are each domain's empty scene."""

    def __init__(
        self, settings: GeneratorSettings, source: Image, target: Image, *, rngs: nnx.Rngs
    ) -> None:
        patch, widths, edge = settings.patch, settings.widths, settings.edge_kernel
        self.patch = patch
        self.backdrop = Backdrop(source, target, patch, widths[0]) if settings.backdrop else None
        demodulated, std = settings.family == "sicgan", settings.weight_spread
        conv = partial(DemodulatedConv if demodulated else NormalizedConv, std=std, rngs=rngs)
        self.stem = conv(3 * patch**2, widths[0], edge)
        if demodulated and settings.standardize:  # Not in the stem, which needs the colours.
            conv = partial(conv, standardize=True)
        levels = list(pairwise(widths))
        self.down = nnx.List([conv(a, b, 3, scale=0.5) for a, b in levels])
        self.blocks = nnx.List([ResidualBlock(conv, widths[-1]) for _ in range(settings.blocks)])
        self.up = nnx.List([conv(b, a, 3, scale=2) for a, b in levels[::-1]])
        self.last = nnx.Conv(
            widths[0],
            (6 if settings.backdrop else 3) * patch**2,
            (edge, edge),
            padding="SAME" if demodulated else "REFLECT",
            kernel_init=nnx.initializers.normal(std or 0.002),
            rngs=rngs,
        )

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


Generator = ResidualGenerator | UvcganGenerator


def new_generator(
    settings: GeneratorSettings, source: Image, target: Image, *, rngs: nnx.Rngs
) -> Generator:
    """Build a family's generator. A family such as `uvcgan` is found by its module's name."""
    if (family := settings.family) in ("sicgan", "cyclegan"):
        return ResidualGenerator(settings, source, target, rngs=rngs)
    return resolve_name(f"nets.gan.{family}:{family.capitalize()}Generator")(settings, rngs=rngs)
