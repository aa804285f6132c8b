"""The convolution that SICGAN uses in place of batch normalization."""

import jax
import jax.numpy as jnp
from flax import nnx

from nets.patches import Maps

EPSILON = 1e-8


class DemodulatedConv(nnx.Module):
    """Convolves each sample with `w * s / sqrt(sum((w * s)**2))`, summed for each output.

    The style `s`, one value an input channel, is read from the sample's own channel means.
    `scale` is 1 to keep the resolution, 0.5 to halve it and 2 to double it.
    """

    def __init__(
        self, inputs: int, outputs: int, kernel: int, *, scale: float = 1, rngs: nnx.Rngs
    ) -> None:
        self.scale = scale
        shape = (kernel, kernel, inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.lecun_uniform()(rngs.params(), shape))
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.style = nnx.Param(jnp.zeros((inputs, inputs)))

    def __call__(self, maps: Maps) -> Maps:
        kernel = self.kernel[...]
        style = 1 + maps.mean((1, 2)) @ self.style[...]
        # Scaling the maps before and after is the same sum, with one kernel for the whole batch.
        norm = jax.lax.rsqrt(style**2 @ jnp.sum(kernel**2, (0, 1)) + EPSILON)
        styled, layout = maps * style[:, None, None], ("NHWC", "HWIO", "NHWC")
        if self.scale > 1:
            out = jax.lax.conv_transpose(styled, kernel, (2, 2), "SAME", dimension_numbers=layout)
        else:
            strides = (round(1 / self.scale),) * 2
            out = jax.lax.conv_general_dilated(styled, kernel, strides, "SAME", None, None, layout)
        return out * norm[:, None, None] + self.bias[...]
