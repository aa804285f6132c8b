"""Every setting of a run in one tree, with the values that each may take."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Annotated, Any, TypeVar, get_type_hints

import tyro

from deploy.errors import Sim2RealError
from envs_mjx.settings import Randomization, TaskSettings
from nets.settings import AgentSettings
from train.settings import A2CSettings, SicganSettings

Tree = TypeVar("Tree")

# Numbers are never negative unless they are listed here. A bare name holds in every group.
RANGES = {
    "steps": (1, 10**10),
    "seed": (0, 2**31 - 1),
    "image_size": (32, 256),
    "goal_height": (0.03, 0.4),
    "target_size": (0.02, 0.12),
    "success_distance": (0.005, 0.2),
    "margin": (0, 0.05),
    "action_levels": (-1, 1),
    "target_scale": (0, 0.25),
    "absent_share": (0, 0.5),
    "held_out_share": (0.05, 0.5),
    "environments": (1, 65_536),
    **dict.fromkeys(["discount", "trace_decay", "start_spread", "target_colour"], (0, 1)),
    **dict.fromkeys(["learning_rate", "discriminator_rate"], (1e-8, 1)),
    **dict.fromkeys(["horizon", "hold_steps", "rollout_steps", "batch"], (1, 1000)),
    **dict.fromkeys(["updates", "evaluation_episodes"], (1, 10**7)),
    **dict.fromkeys(["first_filters", "second_filters", "dense_width", "memory_width"], (1, 4096)),
    **dict.fromkeys(["widths", "patch", "edge_kernel", "first_stride"], (1, 1024)),
}


@dataclass(frozen=True)
class Settings:
    """How to train."""

    steps: int = 400_000
    """Environment steps to train the policy for."""
    seed: int = 0
    """Seed of everything random."""
    image_size: int = 64
    """Side of the policy's image, in pixels."""
    shadows: bool = True
    """Draw shadows on the table."""
    translate: bool = True
    """Pass frames through the translator. Without it, a capture gives only its camera."""
    evaluation_episodes: int = 400
    """Simulated episodes that score the finished policy."""
    task: Annotated[TaskSettings, tyro.conf.arg(name="")] = field(default_factory=TaskSettings)
    randomization: Randomization = field(default_factory=Randomization)
    agent: AgentSettings = field(default_factory=AgentSettings)
    a2c: A2CSettings = field(default_factory=A2CSettings)
    sicgan: SicganSettings = field(default_factory=SicganSettings)

    def check(self) -> None:
        for name, value in flatten(asdict(self)):
            if name == "task.keep_out":
                continue  # The arm's model checks these as it builds them.
            low, high = RANGES.get(name.rpartition(".")[2], (0, 10**6))
            numbers = value if isinstance(value, tuple | list) else [value]
            if not numbers or not all(low <= number <= high for number in numbers):
                raise Sim2RealError(f"{name} is {value}. Give it from {low:g} to {high:g}.")
        generator, task = self.sicgan.generator, self.task
        unit = math.lcm(4, generator.patch * 2 ** (len(generator.widths) - 1))
        if self.image_size % unit:
            raise Sim2RealError(f"image_size is {self.image_size}. Give a multiple of {unit}.")
        if len(task.action_levels) < 2 or list(task.action_levels) != sorted(
            set(task.action_levels)
        ):
            raise Sim2RealError("Give two or more action_levels, in rising order.")
        if task.settle_steps >= task.hold_steps:
            raise Sim2RealError(
                "Episodes would end before arrival. Set hold_steps over settle_steps."
            )


def flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def from_json(kind: type[Tree], values: dict[str, Any]) -> Tree:
    """The reverse of `asdict`."""
    hints = get_type_hints(kind)

    def build(hint: Any, value: Any) -> Any:
        if isinstance(hint, type) and is_dataclass(hint):
            return from_json(hint, value)
        return tuple(build(None, item) for item in value) if isinstance(value, list) else value

    return kind(**{name: build(hints[name], value) for name, value in values.items()})
