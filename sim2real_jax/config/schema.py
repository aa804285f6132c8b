"""Every setting of a run in one tree."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import tyro

from deploy.errors import Sim2RealError
from deploy.settings_fields import IMAGE_SIZE, SEED, LargeCount, Steps, records_given
from envs_mjx.settings import ArmSettings, Randomization, TaskSettings
from nets.settings import AgentSettings, ColumnSettings, TrackingSettings
from sim2real_jax.config.checks import check_group, check_randomization, check_task
from sim2real_jax.config.given import as_defaults
from sim2real_jax.config.serialization import from_json
from train.settings import (
    A2CSettings,
    CameraGuess,
    DistillationSettings,
    KnowledgeSettings,
    SicganSettings,
)


@records_given
@dataclass(frozen=True)
class Settings:
    """How to train."""

    policy: Annotated[Literal["tracking", "camera-only"], tyro.conf.Suppress] = "tracking"
    """The kind of policy. A preset chooses it, with the learner's settings that suit it."""
    steps: Steps = 2_000_000
    """Environment steps to train the policy for."""
    seed: Annotated[int, SEED] = 0
    """Seed of everything random."""
    image_size: Annotated[int, IMAGE_SIZE] = 64
    """Side of the camera-only policy's image, in pixels."""
    shadows: bool = True
    """Render shadows on the table."""
    translate: bool = True
    """Pass simulated frames through the translator."""
    real_to_sim: bool = False
    """Train on simulated frames, and put a real-to-sim translator in the policy file."""
    check_translator: bool = True
    """Refuse to train a policy on a translator that has failed its checks."""
    evaluation_interval: Steps = 2_000_000
    """Steps between periodic evaluations on 40 fixed episodes. The best checkpoint is kept."""
    evaluation_episodes: LargeCount = 120
    """Simulated episodes that score the finished policy."""
    export: bool = True
    """Write the policy file. Experiments that stay in simulation finish sooner without."""
    mesh: str | None = None
    """An STL or OBJ file of the part. It gives the part's size and shape."""
    inherit: Literal["progressive", "fine-tune"] = "progressive"
    """With a teacher: freeze it and train a student beside it, or train a copy of it."""
    arm: Annotated[ArmSettings, tyro.conf.arg(name="")] = field(default_factory=ArmSettings)
    task: Annotated[TaskSettings, tyro.conf.arg(name="")] = field(default_factory=TaskSettings)
    randomization: Randomization = field(default_factory=Randomization)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)
    agent: AgentSettings = field(default_factory=AgentSettings)
    student: ColumnSettings = field(default_factory=ColumnSettings)
    knowledge: KnowledgeSettings = field(default_factory=KnowledgeSettings)
    a2c: A2CSettings = field(default_factory=A2CSettings)
    sicgan: SicganSettings = field(default_factory=SicganSettings)
    distil: DistillationSettings = field(default_factory=DistillationSettings)
    camera: CameraGuess = field(default_factory=CameraGuess)
    given: Annotated[tuple[str, ...], tyro.conf.Suppress] = field(
        default=(), compare=False, repr=False
    )
    """The full names of the settings that the user gave. No automatic default replaces those."""

    @property
    def tracks(self) -> bool:
        return self.policy == "tracking"

    @property
    def network(self) -> TrackingSettings | AgentSettings:
        return self.tracking if self.tracks else self.agent

    @property
    def translator_size(self) -> int:
        return self.sicgan.image_size or self.image_size

    @property
    def of_translator(self) -> tuple[str, ...]:
        """The names of the settings that it depends on. A real-to-sim translator sees targets."""
        targets = ("randomization", "task.target_size") if self.real_to_sim else ()
        return "seed", "image_size", "shadows", "sicgan", "real_to_sim", *targets

    def check(self) -> None:
        """Raise `Sim2RealError` for a value out of bounds, or for settings that conflict."""
        check_randomization(self.randomization)
        for name, own in (("reward", self.task.reward), ("encoder", self.agent.encoder)):
            if not (own is None or callable(own)):
                raise Sim2RealError(f"{name} is {own!r}. Give a function or a class.")
        check_group(self)
        self._check_translator()
        check_task(self.task)
        if self.task.traits.picks and not self.tracks:
            raise Sim2RealError("The camera-only policy cannot pick. Leave out its --preset.")
        if self.knowledge.level != "none" and not self.task.traits.grasp_poses:
            raise Sim2RealError("Knowledge is about the grasp task's objects. Add --preset grasp.")
        if (area := self.arm.workspace) and not (area[0] < area[1] and area[2] < area[3]):
            raise Sim2RealError("Give --workspace as XMIN XMAX YMIN YMAX, each least before most.")
        if self.image_size % 4:
            raise Sim2RealError(f"image_size is {self.image_size}. Give a multiple of 4.")

    def _check_translator(self) -> None:
        sicgan, generator, side = self.sicgan, self.sicgan.generator, self.translator_size
        if side % generator.unit:
            raise Sim2RealError(f"image_size is {side}. Give a multiple of {generator.unit}.")
        if side < 4 * math.prod(sicgan.discriminator.strides):
            raise Sim2RealError(
                f"The discriminator is too deep for {side} pixels. Give it fewer widths, "
                "or raise sicgan.image_size."
            )
        if generator.family == "uvcgan" and generator.widths[-1] % generator.heads:
            raise Sim2RealError("Give sicgan.generator.heads that divide the last of its widths.")
        if not (sicgan.adversarial_weight or sicgan.paired_weight):
            raise Sim2RealError("Give sicgan.adversarial_weight or paired_weight above 0.")
        if self.real_to_sim and not self.translate:
            raise Sim2RealError("real_to_sim needs a translator. Leave out --no-translate.")


def stored_settings(values: dict[str, Any]) -> Settings:
    """Load the settings of a run or a policy file. Format version 1 is always camera-only."""
    return as_defaults(from_json(Settings, {"policy": "camera-only"} | values))


def without_own_code(settings: Settings) -> Settings:
    """Drop the user's reward and encoder, of which stored settings have only the names."""
    task, agent = replace(settings.task, reward=None), replace(settings.agent, encoder=None)
    return replace(settings, task=task, agent=agent)
