"""Network sizes as plain data. Importing this does not start JAX."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import tyro

from deploy.settings_fields import (
    OMIT_IF_NONE,
    Bounds,
    Fraction,
    LearningRate,
    Width,
    records_given,
)

Family = Literal["sicgan", "cyclegan", "uvcgan"]
LAYER_SIZE = Bounds(1, 1024)


@dataclass(frozen=True)
class AgentSettings:
    """The camera-only actor-critic. Its first four sizes are the published ones."""

    first_filters: Width = 16
    """Filters of the 8x8, stride 4 convolution."""
    second_filters: Width = 32
    """Filters of the 5x5, stride 2 convolution."""
    dense_width: Width = 128
    """Width of the dense layer."""
    memory_width: Width = 128
    """Width of the LSTM."""
    normalize: bool = True
    """Normalize each pixel by its surroundings, and add LayerNorm after the dense layer."""
    steady: bool = True
    """Add a stabilizer, which translates each frame to undo a camera shift."""
    finder_width: int = 16
    """Filters of the keypoint head for the target and the joints. 0 leaves it out, as published."""
    guesses: bool = True
    """Add an auxiliary head that predicts the true state, and whether the tool has arrived."""
    orthogonal: bool = False
    """Start from orthogonal weights, as published."""
    head_width: int = 128
    """Width of a layer between the LSTM and the heads. 0 leaves it out, as published."""
    critic_width: int = 64
    """Width of a critic on the privileged observation. 0 uses the published head on the LSTM."""
    encoder: Annotated[Any, tyro.conf.Suppress] = None
    """Your own `encoder(image_size, rngs)`, a Flax module that takes the convolutions' place."""


@records_given
@dataclass(frozen=True)
class TrackingSettings:
    """The tracking policy's perception and controller."""

    target_pixels: Annotated[int, Bounds(8, 48)] = 14
    """Frames are shrunk only if the nominal target would span more pixels than this."""
    perception_width: Width = 128
    """Width of the layers that locate the target in a patch of the frame."""
    controller_width: Width = 64
    """Width of the two layers of the controller, and of its critic."""
    drawn_environments: Annotated[int, Bounds(1, 16_384)] = 2
    """Environments whose frames are rendered and perceived. The default on a GPU is 1,536."""
    patches: Annotated[int, Bounds(1, 16_384)] = 320
    """Patches of rendered frames and photos in each update of perception."""
    perception_updates: Annotated[int, Bounds(1, 100)] = 1
    """Updates of perception after each rollout."""
    perception_rate: LearningRate = 4e-3
    """Peak learning rate of perception."""
    anywhere: Fraction = 0.65
    """Probability that a training episode starts far from home."""


@dataclass(frozen=True)
class ColumnSettings:
    """A student's column in a progressive network. The published one is 8, 8, 16 and 16 wide."""

    first_filters: Width = 8
    """Filters of the first convolution."""
    second_filters: Width = 8
    """Filters of the second convolution."""
    dense_width: Width = 16
    """Width of the dense layer."""
    memory_width: Width = 16
    """Width of the LSTM."""
    finder_width: int = 16
    """Filters of the keypoint head, if the teacher has one."""
    head_width: Width = 64
    """Width of the layer after the LSTM, if the teacher has one."""
    critic: Literal["published"] | None = field(default=None, metadata=OMIT_IF_NONE)
    """The published critic reads both columns. By default it is of the teacher's kind."""

    def beside(self, teacher: AgentSettings) -> AgentSettings:
        """Return the column's own settings. It lacks the layers that the teacher lacks."""
        return replace(
            teacher,
            first_filters=self.first_filters,
            second_filters=self.second_filters,
            dense_width=self.dense_width,
            memory_width=self.memory_width,
            finder_width=self.finder_width if teacher.finder_width else 0,
            head_width=self.head_width if teacher.head_width else 0,
            critic_width=0 if self.critic == "published" else teacher.critic_width,
            encoder=None,
        )


@records_given
@dataclass(frozen=True)
class GeneratorSettings:
    """A translator's generator."""

    patch: Annotated[int, LAYER_SIZE] = 4
    """Side of the squares of pixels that become one position of the network."""
    widths: Annotated[tuple[int, ...], LAYER_SIZE] = (16,)
    """Channels at each level. Every level after the first halves the resolution."""
    blocks: int = 1
    """Residual or transformer blocks at the deepest level."""
    edge_kernel: Annotated[int, LAYER_SIZE] = 1
    """Kernel size of the first and last convolutions."""
    backdrop: bool = True
    """Learn the static background as an image, so that the network has only the arm to draw."""
    family: Family = "sicgan"
    """Demodulated convolutions, instance normalization, or a U-Net around a transformer."""
    standardize: bool = False
    """Standardize the maps that go into each demodulated convolution but the first."""
    heads: Annotated[int, LAYER_SIZE] = 6
    """Attention heads of a transformer block."""
    weight_spread: Annotated[float | None, Bounds(1e-4, 1)] = None
    """Standard deviation of the initial weights. None scales it to each layer's width."""

    @property
    def unit(self) -> int:
        """An image's side must be a multiple of this."""
        if self.family == "uvcgan":
            return 2 ** len(self.widths)
        return self.patch * 2 ** (len(self.widths) - 1)


@records_given
@dataclass(frozen=True)
class DiscriminatorSettings:
    """A PatchGAN discriminator."""

    widths: Annotated[tuple[int, ...], LAYER_SIZE] = (16, 32)
    """Channels of each 4x4 convolution."""
    first_stride: Annotated[int, LAYER_SIZE] = 4
    """Stride of the first convolution. The middle ones have 2."""
    last_stride: Annotated[int, LAYER_SIZE] = 2
    """Stride of the last convolution."""
    family: Family = "sicgan"
    """No normalization, instance normalization, or that with spectral norm and a batch head."""
    batch_head: Literal["batch-norm", "deviation"] = "batch-norm"
    """How a batch head compares an image with earlier ones."""

    @property
    def strides(self) -> tuple[int, ...]:
        count = len(self.widths)
        return (self.first_stride, *[2] * (count - 2), self.last_stride)[:count]
