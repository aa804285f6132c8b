"""Space-to-depth and its inverse, and strided convolutions that use them to run fast on a CPU."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

Maps = Float[Array, "batch _height _width _channels"]  # Layers change all but the batch.


def to_patches(images: Maps, side: int) -> Maps:
    _, height, width, channels = images.shape
    strips = images.reshape(-1, side, width // side, side * channels).swapaxes(1, 2)
    return strips.reshape(-1, height // side, width // side, side * side * channels)


def to_pixels(patches: Maps, side: int) -> Maps:
    _, rows, columns, size = patches.shape
    strips = patches.reshape(-1, columns, side, size // side).swapaxes(1, 2)
    return strips.reshape(-1, rows * side, columns * side, size // side**2)


def neighbourhoods(maps: Maps) -> Maps:
    """Return the channels of each whole 3x3 neighbourhood, side by side."""
    _, rows, columns, _ = maps.shape
    around = [maps[:, y : rows - 2 + y, x : columns - 2 + x] for y in range(3) for x in range(3)]
    return jnp.concatenate(around, -1)


class OverlappingConv(nnx.Module):
    """An unpadded convolution whose kernel is twice its stride, as one matrix product.

    It takes `to_patches(images, stride)`. On a CPU it is faster than XLA's own convolution.
    """

    def __init__(
        self, inputs: int, outputs: int, stride: int, init: nnx.Initializer, *, rngs: nnx.Rngs
    ) -> None:
        self.stride = stride
        self.kernel = nnx.Param(init(rngs.params(), (2 * stride, 2 * stride, inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, patches: Maps) -> Maps:
        stride, outputs = self.stride, self.bias.shape[0]
        quarters = self.kernel[...].reshape(2, stride, 2, -1, outputs).transpose(1, 3, 0, 2, 4)
        parts = patches @ quarters.reshape(-1, 4 * outputs)
        top_left, top_right, low_left, low_right = jnp.split(parts, 4, -1)
        top = top_left[:, :-1, :-1] + top_right[:, :-1, 1:]
        return top + low_left[:, 1:, :-1] + low_right[:, 1:, 1:] + self.bias[...]


class HalvingConv(nnx.Module):
    """An unpadded 5x5 convolution of stride 2, as one matrix product over 2x2 patches.

    On a CPU its gradient is several times faster than XLA's own. A `lateral` one, for a progressive
    network, is 6x6 with no bias, and is padded to give an output of the same size.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        init: nnx.Initializer,
        *,
        lateral: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        self.kernel = nnx.Param(init(rngs.params(), (5 + lateral, 5 + lateral, inputs, outputs)))
        self.bias = None if lateral else nnx.Param(jnp.zeros(outputs))

    def __call__(self, maps: Maps) -> Maps:
        odd, (side, *_, outputs) = maps.shape[1] % 2, self.kernel.shape
        squares = to_patches(jnp.pad(maps, ((0, 0), (0, odd), (0, odd), (0, 0))), 2)
        kernel = jnp.pad(self.kernel[...], ((0, 6 - side), (0, 6 - side), (0, 0), (0, 0)))
        kernel = kernel.reshape(3, 2, 3, -1, outputs).swapaxes(1, 2).reshape(-1, outputs)
        halved = neighbourhoods(squares) @ kernel
        return halved if self.bias is None else halved + self.bias[...]
