"""The learners' settings as plain data. Importing this does not start JAX."""

from dataclasses import dataclass, field
from typing import Literal

from envs_mjx.settings import STATIC
from nets.settings import ColumnSettings, DiscriminatorSettings, GeneratorSettings


@dataclass(frozen=True)
class A2CSettings:
    """Synchronous advantage actor-critic. The camera-only policy adds supervised losses."""

    environments: int = field(default=1024, metadata=STATIC)
    """Episodes that run side by side. A GPU runs 4,096 unless this is changed."""
    rollout_steps: int = field(default=4, metadata=STATIC)
    """Steps of each in one rollout."""
    restyle: bool = field(default=True, metadata=STATIC)
    """Camera-only: draw a new look for each rollout, and not only for each episode."""
    updates_a_rollout: int = field(default=2, metadata=STATIC)
    """Camera-only: gradient steps after each rollout."""
    replay_steps: int = field(default=32_768, metadata=STATIC)
    """Camera-only: recent steps kept for the supervised losses. They take at most 2 GB."""
    newest_share: float = 0.15
    """Camera-only: share of a batch that is from the newest rollout, and counts for A2C."""
    learning_rate: float = 3e-3
    """Peak learning rate."""
    schedule: Literal["falling", "constant"] = field(default="falling", metadata=STATIC)
    """Whether it falls to zero by the last step."""
    optimizer: Literal["muon", "adam", "rmsprop"] = field(default="muon", metadata=STATIC)
    """Muon takes orthogonal steps, at four times the rate, and leaves biases to Adam."""
    reward_scale: float = 1.0
    """Factor on every reward, to bring values to about 1."""
    normalize_advantages: bool = field(default=True, metadata=STATIC)
    """Give each batch's advantages mean 0 and standard deviation 1."""
    sum_steps: bool = field(default=False, metadata=STATIC)
    """Sum the loss over a rollout's steps, as published, where ours takes the mean."""
    discount: float = 0.88
    """Discount of future reward."""
    trace_decay: float = 0.75
    """Lambda of generalized advantage estimation."""
    policy_weight: float = 1.0
    """Weight of the policy gradient."""
    value_weight: float = 0.5
    """Weight of the critic's squared error."""
    entropy_weight: float = 0.015
    """Weight of the entropy bonus."""
    imitation_weight: float = 0.0
    """Camera-only: weight of matching a controller that knows the true state."""
    geometry_weight: float = 3.0
    """Camera-only: weight of guessing the joints, the tool and the goal."""
    arrival_weight: float = 1.0
    """Camera-only: weight of telling when the tool is at the goal."""
    landmark_weight: float = 0.5
    """Camera-only: weight of finding the target and the joints in the frame."""
    gradient_limit: float = 5.0
    """Gradients are scaled down to at most this norm."""

    @property
    def batch(self) -> int:
        return self.environments * self.rollout_steps


@dataclass(frozen=True)
class FewShotSettings:
    """Learning on the real arm."""

    steps: int = 5000
    """Steps of the arm to learn from. Those of the evaluations come on top."""
    method: Literal["labelled", "published"] = "labelled"
    """Also learn from every frame's measured joints, or from the reward alone."""
    updates_a_step: float = 0.3
    """Updates on earlier frames with new targets, for each step of the arm."""
    learning_rate: float | None = None
    """If not the method's own."""
    evaluation_interval: int = 2500
    """Steps between evaluations on the arm. The best student is kept."""
    evaluation_episodes: int = 20
    """Episodes in each."""
    seed: int = 0
    """Seed of everything random."""
    student: ColumnSettings = ColumnSettings(16, 8, 64, 32, head_width=128)  # noqa: RUF009


@dataclass(frozen=True)
class KnowledgeSettings:
    """What the policy is told of the grasp task's objects, beside the frame."""

    level: Literal["none", "partial", "full", "one-hot"] = "none"
    """Their types, or also all that the graph links them to. One-hot is a bare label."""
    scope: Literal["scene", "object"] = "scene"
    """One embedding of all the objects, or that of the one which is there."""
    size: int = 150
    """Numbers in the embedding. The published sizes are 150 and 300."""
    graph: str | None = None
    """A CSV file of subject,relation,object in place of the built-in graph."""
    glove: str | None = None
    """A GloVe text file. Without one, a small model is fetched from Hugging Face."""


@dataclass(frozen=True)
class PretrainingSettings:
    """UVCGANv2's first stage, in which a generator learns to fill in blanked squares."""

    updates: int = 0
    """0 leaves the stage out."""
    batch: int = 32
    """Images in each update, from both domains."""
    learning_rate: float = 3.125e-4
    """Peak learning rate of each of five cosine cycles."""


@dataclass(frozen=True)
class SicganSettings:
    """The translator, and how it is fitted to the photos."""

    generator: GeneratorSettings = field(default_factory=GeneratorSettings)
    discriminator: DiscriminatorSettings = field(default_factory=DiscriminatorSettings)
    updates: int = 150
    """Updates of the generators and the discriminators."""
    batch: int = 8
    """Photos in each update."""
    learning_rate: float = 8e-3
    """Peak learning rate of the generators."""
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
    adversarial_weight: float = 1.0
    """Weight of fooling the discriminators."""
    penalty_weight: float = 0.0
    """Weight of the discriminators' gradient penalty."""
    pool: int = 0
    """Earlier translations that each place in the batch keeps for the discriminators."""
    schedule: Literal["falling", "constant", "second-half", "cosine-cycles"] = "falling"
    """How the learning rates change."""
    betas: tuple[float, float] = (0.9, 0.99)
    """Adam's two decays for the generators."""
    discriminator_betas: tuple[float, float] = (0.5, 0.999)
    """The same for the discriminators."""
    weight_decay: float = 0.0
    """Decoupled weight decay of the generators."""
    average_decay: float = 0.0
    """Keep a moving average of the generators, with this decay, in place of the last ones."""
    image_size: int | None = None
    """Side of the translator's image, if not the policy's."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the networks' sums. Auto is bfloat16 on a GPU, for a generator with no backdrop."""
    pretraining: PretrainingSettings = field(default_factory=PretrainingSettings)


@dataclass(frozen=True)
class DistillationSettings:
    """Teaching the default small generator to copy a large one, to run in its place."""

    when: Literal["auto", "always", "never"] = "auto"
    """Auto distils a generator that would slow training down on this device."""
    frames: int = 1600
    """Frames that the large generator translates."""
    updates: int = 4000
    """Updates of the small one."""


@dataclass(frozen=True)
class CameraGuess:
    """For a capture with no joints.csv and no markers: roughly where the camera is."""

    turn: float | None = None
    """Degrees about the base from the targets' side, anticlockwise. None reads it off the poses."""
    elevation: float = 30.0
    """Degrees above the table, seen from the base."""
    distance: float = 2.0
    """Metres from the base."""
    field_of_view: float = 45.0
    """Degrees from the top of the frame to its bottom, if there is no camera.json."""
    estimate: bool = True
    """Refine the guess and find each photo's pose. Without that, photos stay unpaired."""
