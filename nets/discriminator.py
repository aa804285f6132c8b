"""A PatchGAN discriminator: one score for each patch of an image."""

from flax import nnx
from jaxtyping import Array, Float

from nets.settings import DiscriminatorSettings


class PatchDiscriminator(nnx.Module):
    def __init__(self, settings: DiscriminatorSettings, *, rngs: nnx.Rngs) -> None:
        init = nnx.initializers.normal(0.02)
        inputs = (3, *settings.widths[:-1])
        strides = (settings.first_stride, *[2] * (len(inputs) - 1))
        self.layers = nnx.List(
            [
                nnx.Conv(before, after, (4, 4), stride, kernel_init=init, rngs=rngs)
                for before, after, stride in zip(inputs, settings.widths, strides, strict=True)
            ]
        )
        self.score = nnx.Conv(settings.widths[-1], 1, (4, 4), kernel_init=init, rngs=rngs)

    def __call__(
        self, images: Float[Array, "batch height width 3"]
    ) -> Float[Array, "batch rows columns"]:
        maps = 2 * images - 1
        for layer in self.layers:
            maps = nnx.leaky_relu(layer(maps), 0.2)
        return self.score(maps)[..., 0]
