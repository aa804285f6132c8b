"""The learners' settings as plain data. Importing this does not start JAX."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from deploy.settings_fields import (
    ENVIRONMENTS,
    IMAGE_SIZE,
    LEARNING_RATE,
    SEED,
    STATIC,
    Bounds,
    Fraction,
    LargeCount,
    LearningRate,
    SmallCount,
    Steps,
    records_given,
)
from nets.settings import ColumnSettings, DiscriminatorSettings, GeneratorSettings

DECAY = Bounds(0, 0.999999)
ROBOT_STUDENT = ColumnSettings(16, 8, 64, 32, head_width=128)


@records_given
@dataclass(frozen=True)
class A2CSettings:
    """Synchronous advantage actor-critic. The camera-only policy adds supervised losses."""

    environments: Annotated[int, ENVIRONMENTS] = field(default=1024, metadata=STATIC)
    """Number of parallel environments. The default on a GPU is 2,048."""
    rollout_steps: SmallCount = field(default=4, metadata=STATIC)
    """Steps of each environment in one rollout."""
    restyle: bool = field(default=True, metadata=STATIC)
    """Camera-only: resample the visual randomization for each rollout, not only each episode."""
    updates_a_rollout: SmallCount = field(default=2, metadata=STATIC)
    """Camera-only: gradient steps after each rollout."""
    replay_steps: int = field(default=32_768, metadata=STATIC)
    """Camera-only: steps in the replay buffer of the supervised losses. It takes at most 2 GB."""
    newest_share: Fraction = 0.15
    """Camera-only: fraction of a batch that is from the newest rollout, and counts for A2C."""
    learning_rate: LearningRate = 3e-3
    """Peak learning rate."""
    schedule: Literal["falling", "constant"] = field(default="falling", metadata=STATIC)
    """Whether the learning rate falls to zero by the last step."""
    optimizer: Literal["muon", "adam", "rmsprop"] = field(default="muon", metadata=STATIC)
    """Muon takes orthogonal steps, at four times the rate, and leaves biases to Adam."""
    reward_scale: float = 1.0
    """Factor on every reward, to bring values to about 1."""
    normalize_advantages: bool = field(default=True, metadata=STATIC)
    """Give each batch's advantages mean 0 and standard deviation 1."""
    sum_steps: bool = field(default=False, metadata=STATIC)
    """Sum the loss over a rollout's steps, as published, instead of taking the mean."""
    discount: Fraction = 0.88
    """Discount of future reward."""
    trace_decay: Fraction = 0.75
    """Lambda of generalized advantage estimation (GAE)."""
    policy_weight: float = 1.0
    """Weight of the policy gradient."""
    value_weight: float = 0.5
    """Weight of the critic's squared error."""
    entropy_weight: float = 0.015
    """Weight of the entropy bonus."""
    imitation_weight: float = 0.0
    """Camera-only: weight of imitating an expert controller that knows the true state."""
    geometry_weight: float = 3.0
    """Camera-only: weight of the auxiliary loss on the joints, the tool and the goal."""
    arrival_weight: float = 1.0
    """Camera-only: weight of the loss on predicting that the tool is at the goal."""
    landmark_weight: float = 0.5
    """Camera-only: weight of the keypoint loss on the target and the joints."""
    gradient_limit: float = 5.0
    """Gradients are clipped to this global norm."""

    @property
    def batch(self) -> int:
        return self.environments * self.rollout_steps


@dataclass(frozen=True)
class FewShotSettings:
    """Learning on the real arm."""

    steps: Steps = 5000
    """Steps of the arm to learn from. Those of the evaluations come on top."""
    method: Literal["labelled", "published"] = "labelled"
    """Also learn from every frame's measured joints, or as the thesis does: from its reward alone,
    to reach the cube's centre."""
    updates_a_step: Annotated[float, Bounds(0.01, 100)] = 0.3
    """Updates on earlier frames with new targets, for each step of the arm."""
    learning_rate: Annotated[float | None, LEARNING_RATE] = None
    """Learning rate of the student. By default, the method chooses it."""
    evaluation_interval: Steps = 2500
    """Steps between evaluations on the arm. The best student is kept."""
    evaluation_episodes: LargeCount = 20
    """Episodes in each evaluation on the arm."""
    seed: Annotated[int, SEED] = 0
    """Seed of everything random."""
    student: ColumnSettings = ROBOT_STUDENT


@dataclass(frozen=True)
class KnowledgeSettings:
    """What the policy is told of the grasp task's objects, beside the frame."""

    level: Literal["none", "partial", "full", "one-hot"] = "none"
    """Partial embeds the objects' types, and full their graph neighbours too. One-hot is an id."""
    scope: Literal["scene", "object"] = "scene"
    """Embed all the objects together, or only the one that is in the scene."""
    size: Annotated[int, Bounds(3, 4096)] = 150
    """Length of the embedding. The published sizes are 150 and 300."""
    graph: str | None = None
    """A CSV file of subject,relation,object in place of the built-in graph."""
    glove: str | None = None
    """A GloVe text file. Without one, a small model is fetched from Hugging Face."""


@records_given
@dataclass(frozen=True)
class PretrainingSettings:
    """UVCGANv2's first stage, in which a generator learns to fill in masked patches."""

    updates: Annotated[int, Bounds(0, 10**7)] = 0
    """Updates of pretraining. 0 leaves the stage out."""
    batch: SmallCount = 32
    """Images in each update, from both domains."""
    learning_rate: LearningRate = 3.125e-4
    """Peak learning rate of each of five cosine cycles."""


@records_given
@dataclass(frozen=True)
class SicganSettings:
    """The translator, and how it is fitted to the photos."""

    generator: GeneratorSettings = field(default_factory=GeneratorSettings)
    discriminator: DiscriminatorSettings = field(default_factory=DiscriminatorSettings)
    updates: LargeCount = 150
    """Updates of the generators and the discriminators."""
    batch: SmallCount = 8
    """Photos in each update."""
    learning_rate: LearningRate = 8e-3
    """Peak learning rate of the generators."""
    discriminator_rate: LearningRate = 5e-4
    """Peak learning rate of the discriminators."""
    cycle_weight: float = 10.0
    """Weight of the cycle-consistency loss, on images from -1 to 1."""
    identity_weight: float = 0.1
    """Weight of the identity loss, on images that are already in the target domain."""
    paired_weight: float = 200.0
    """Weight of matching the photo that was taken at the same joint angles."""
    held_out_share: Annotated[float, Bounds(0.05, 0.5)] = 0.1
    """Fraction of the photos that is held out to measure the translator."""
    adversarial_weight: float = 1.0
    """Weight of the adversarial loss."""
    penalty_weight: float = 0.0
    """Weight of the discriminators' gradient penalty."""
    pool: Annotated[int, Bounds(0, 1000)] = 0
    """Size of the discriminators' history of generated images, for each row of the batch."""
    schedule: Literal["falling", "constant", "second-half", "cosine-cycles"] = "falling"
    """How the learning rates change."""
    betas: Annotated[tuple[float, float], DECAY] = (0.9, 0.99)
    """Adam's betas for the generators."""
    discriminator_betas: Annotated[tuple[float, float], DECAY] = (0.5, 0.999)
    """Adam's betas for the discriminators."""
    weight_decay: float = 0.0
    """Decoupled weight decay of the generators."""
    average_decay: Annotated[float, DECAY] = 0.0
    """Decay of a moving average of the generators, which is kept instead of them. 0 is off."""
    image_size: Annotated[int | None, IMAGE_SIZE] = None
    """Side of the translator's image, if not the policy's."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Precision of the networks. Auto is bfloat16 on a GPU, for a generator with no backdrop."""
    pretraining: PretrainingSettings = field(default_factory=PretrainingSettings)


@dataclass(frozen=True)
class DistillationSettings:
    """Distillation of a large generator into the default small one, which runs in its place."""

    when: Literal["auto", "always", "never"] = "auto"
    """Auto distils a generator that would slow training down on this device."""
    frames: Annotated[int, Bounds(100, 20_000)] = 1600
    """Frames that the large generator translates."""
    updates: LargeCount = 4000
    """Updates of the small generator."""


@dataclass(frozen=True)
class CameraGuess:
    """For a capture with no joints.csv and no markers: roughly where the camera is."""

    turn: Annotated[float | None, Bounds(-180, 180)] = None
    """Degrees about the base from the targets' side, anticlockwise. None reads it off the poses."""
    elevation: Annotated[float, Bounds(5, 85)] = 30.0
    """Degrees above the table, seen from the base."""
    distance: Annotated[float, Bounds(0.3, 5)] = 2.0
    """Distance of the camera from the base, in metres."""
    field_of_view: Annotated[float, Bounds(10, 120)] = 45.0
    """Degrees from the top of the frame to its bottom, if there is no camera.json."""
    estimate: bool = True
    """Refine the guess and find each photo's pose. Without that, photos stay unpaired."""
