"""The learners' settings as plain data. Importing this does not start JAX."""

from dataclasses import dataclass, field

from nets.settings import DiscriminatorSettings, GeneratorSettings


@dataclass(frozen=True)
class A2CSettings:
    """Synchronous advantage actor-critic, with extra losses that use the true state."""

    environments: int = 32
    """Episodes that run side by side."""
    rollout_steps: int = 4
    """Steps of each between two updates."""
    learning_rate: float = 1.5e-3
    """Peak learning rate. It falls to zero by the last step."""
    discount: float = 0.9
    """Discount of future reward."""
    trace_decay: float = 0.8
    """Lambda of generalized advantage estimation."""
    policy_weight: float = 0.1
    """Weight of the policy gradient."""
    value_weight: float = 0.5
    """Weight of the critic's squared error."""
    entropy_weight: float = 0.0003
    """Weight of the entropy bonus."""
    imitation_weight: float = 1.0
    """Weight of matching a controller that knows the true state."""
    geometry_weight: float = 3.0
    """Weight of guessing the joints, the tool and the goal."""
    arrival_weight: float = 1.0
    """Weight of telling when the tool is at the goal."""
    gradient_limit: float = 5.0
    """Gradients are scaled down to at most this norm."""


@dataclass(frozen=True)
class SicganSettings:
    """The translator, and how it is fitted to the photos."""

    generator: GeneratorSettings = field(default_factory=GeneratorSettings)
    discriminator: DiscriminatorSettings = field(default_factory=DiscriminatorSettings)
    updates: int = 800
    """Updates of the generators and the discriminators."""
    batch: int = 8
    """Photos in each update."""
    learning_rate: float = 8e-3
    """Peak learning rate of the generators. It falls to zero by the last update."""
    discriminator_rate: float = 5e-4
    """Peak learning rate of the discriminators."""
    cycle_weight: float = 10.0
    """Weight of getting an image back after translating it both ways."""
    identity_weight: float = 0.1
    """Weight of leaving alone an image that is already in the target domain."""
    paired_weight: float = 200.0
    """Weight of matching the photo that was taken at the same joint angles."""
    held_out_share: float = 0.1
    """Share of the photos that is kept aside to measure the translator."""
