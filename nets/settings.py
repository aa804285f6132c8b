"""Network sizes as plain data. Importing this does not start JAX."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import tyro

Family = Literal["sicgan", "cyclegan", "uvcgan"]


@dataclass(frozen=True)
class AgentSettings:
    """The actor-critic. Its first four sizes are the published ones."""

    first_filters: int = 16
    """Filters of the 8x8, stride 4 convolution."""
    second_filters: int = 32
    """Filters of the 5x5, stride 2 convolution."""
    dense_width: int = 128
    """Width of the dense layer."""
    memory_width: int = 128
    """Width of the LSTM."""
    normalize: bool = True
    """See each pixel against its surroundings, and add LayerNorm after the dense layer."""
    steady: bool = True
    """Slide each frame back to where it would be had the camera not been knocked."""
    finder_width: int = 16
    """Filters of a branch that finds the target and the joints. 0 leaves it out, as published."""
    guesses: bool = True
    """Add a head that guesses the true state, and whether the tool has arrived."""
    orthogonal: bool = False
    """Start from orthogonal weights, as published."""
    head_width: int = 128
    """Width of a layer between the LSTM and the heads. 0 leaves it out, as published."""
    critic_width: int = 64
    """Width of a critic that sees the true state. 0 uses the published head on the LSTM."""
    encoder: Annotated[Any, tyro.conf.Suppress] = None
    """Your own `encoder(image_size, rngs)`, a Flax module that takes the convolutions' place."""


@dataclass(frozen=True)
class TrackingSettings:
    """The tracking policy's perception and controller."""

    target_pixels: int = 14
    """Frames are shrunk only if the usual target would span more pixels than this."""
    perception_width: int = 128
    """Width of the layers that locate the target in a patch of the frame."""
    controller_width: int = 64
    """Width of the two layers of the controller, and of its critic."""
    drawn_environments: int = 4
    """Environments whose frames are drawn and perceived. A GPU draws 256 unless this is changed."""
    patches: int = 320
    """Patches of drawn frames and photos in each update of perception."""
    perception_updates: int = 1
    """Such updates after each rollout."""
    perception_rate: float = 4e-3
    """Their peak learning rate."""
    anywhere: float = 0.65
    """Probability that a training episode starts far from home."""


@dataclass(frozen=True)
class ColumnSettings:
    """A student's own column beside its teacher. The published one is 8, 8, 16 and 16 wide."""

    first_filters: int = 8
    """Filters of the first convolution."""
    second_filters: int = 8
    """Filters of the second."""
    dense_width: int = 16
    """Width of the dense layer."""
    memory_width: int = 16
    """Width of the LSTM."""
    finder_width: int = 16
    """Filters of its finder, if the teacher has one."""
    head_width: int = 64
    """Width of the layer after the LSTM, if the teacher has one."""


@dataclass(frozen=True)
class GeneratorSettings:
    """A translator's generator."""

    patch: int = 4
    """Side of the squares of pixels that become one position of the network."""
    widths: tuple[int, ...] = (16,)
    """Channels at each level. Every level after the first halves the resolution."""
    blocks: int = 1
    """Residual or transformer blocks at the deepest level."""
    edge_kernel: int = 1
    """Kernel size of the first and last convolutions."""
    backdrop: bool = True
    """Learn the still scene as a picture, so that the network has only the arm to draw."""
    family: Family = "sicgan"
    """Demodulated convolutions, instance normalization, or a U-Net around a transformer."""
    standardize: bool = False
    """Standardize the maps that go into each demodulated convolution but the first."""
    heads: int = 6
    """Attention heads of a transformer block."""
    weight_spread: float | None = None
    """Standard deviation of the first weights. None suits it to each layer's width."""

    @property
    def unit(self) -> int:
        """An image's side must be a multiple of this."""
        if self.family == "uvcgan":
            return 2 ** len(self.widths)
        return self.patch * 2 ** (len(self.widths) - 1)


@dataclass(frozen=True)
class DiscriminatorSettings:
    """A PatchGAN discriminator."""

    widths: tuple[int, ...] = (16, 32)
    """Channels of each 4x4 convolution."""
    first_stride: int = 4
    """Stride of the first convolution. The middle ones have 2."""
    last_stride: int = 2
    """Stride of the last of them."""
    family: Family = "sicgan"
    """No normalization, instance normalization, or that with spectral norm and a batch head."""
    batch_head: Literal["batch-norm", "deviation"] = "batch-norm"
    """How a batch head compares an image with earlier ones."""

    @property
    def strides(self) -> tuple[int, ...]:
        count = len(self.widths)
        return (self.first_stride, *[2] * (count - 2), self.last_stride)[:count]
