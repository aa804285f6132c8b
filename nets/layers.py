"""Small layers that the generators and the discriminators share."""

import jax
import jax.numpy as jnp
from flax import nnx

from nets.patches import Maps

NORM_EPSILON = 1e-5


def first_weights(spread: float | None) -> nnx.Initializer:
    return nnx.initializers.normal(spread) if spread else nnx.initializers.lecun_uniform()


def instance_norm(maps: Maps) -> Maps:
    """With no learned scale or shift. The sums are in float32 whatever the maps are in."""
    exact = maps.astype(jnp.float32)
    centred = exact - exact.mean((1, 2), keepdims=True)
    variance = jnp.mean(centred**2, (1, 2), keepdims=True)
    return (centred * jax.lax.rsqrt(variance + NORM_EPSILON)).astype(maps.dtype)


class NormalizedConv(nnx.Module):
    """CycleGAN's convolution. `scale` is 1 to keep the resolution, 0.5 to halve it, 2 to double."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        *,
        scale: float = 1,
        spread: float | None = None,
        rngs: nnx.Rngs,
    ) -> None:
        shape, init = (inputs, outputs, (kernel, kernel)), first_weights(spread)
        self.conv: nnx.Module
        if scale > 1:
            self.conv = nnx.ConvTranspose(*shape, (2, 2), kernel_init=init, rngs=rngs)
        elif scale < 1:
            self.conv = nnx.Conv(*shape, 2, padding=1, kernel_init=init, rngs=rngs)
        else:
            self.conv = nnx.Conv(*shape, padding="REFLECT", kernel_init=init, rngs=rngs)

    def __call__(self, maps: Maps) -> Maps:
        return instance_norm(self.conv(maps))
