"""Network sizes as plain data. Importing this does not start JAX."""

from dataclasses import dataclass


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
    """Subtract the empty scene from each frame, and add LayerNorm after the dense layer."""
    head_width: int = 128
    """Width of a layer between the LSTM and the heads. 0 leaves it out, as published."""
    critic_width: int = 64
    """Width of a critic that sees the true state. 0 uses the published head on the LSTM."""


@dataclass(frozen=True)
class GeneratorSettings:
    """A SICGAN generator."""

    patch: int = 4
    """Side of the squares of pixels that become one position of the network."""
    widths: tuple[int, ...] = (16,)
    """Channels at each level. Every level after the first halves the resolution."""
    blocks: int = 1
    """Residual blocks at the deepest level."""
    edge_kernel: int = 1
    """Kernel size of the first and last convolutions."""
    backdrop: bool = True
    """Learn the still scene as a picture, so that the network has only the arm to draw."""


@dataclass(frozen=True)
class DiscriminatorSettings:
    """A PatchGAN discriminator."""

    widths: tuple[int, ...] = (16, 32)
    """Channels of each 4x4 convolution."""
    first_stride: int = 4
    """Stride of the first convolution. The others have 2."""
