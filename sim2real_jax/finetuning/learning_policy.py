"""An agent in training, with the interface that the control loop expects of a policy file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import jax
import numpy as np

from deploy.policy_file import Command, PolicyInfo
from deploy.safety.arm_model import ArmModel
from envs_mjx.tasks.reach import Reach
from envs_mjx.tasks.types import Observation
from nets.policy.recurrent_agent import Agent
from sim2real_jax.hardware.virtual_targets import painter
from train.rl.actor import AgentActor
from train.rl.few_shot import Attempt, Recorded, chances

STRAY_DISTANCE = 0.12  # An episode is given up this many metres beyond its closest approach.

# Actions are the policy's mean, samples from the policy, or samples from the expert.
ActionMode = Literal["evaluation", "exploration", "expert"]


@dataclass
class LearningPolicy:
    """Acts for one episode, and ends it if the arm strays or has stayed at the goal."""

    agent: Agent
    task: Reach
    info: PolicyInfo
    model: ArmModel
    spot: np.ndarray
    mode: ActionMode
    random: np.random.Generator
    said_arrived: bool = False
    picks: bool = False
    file: Path = field(default_factory=Path)
    _raw_frames: list[np.ndarray] = field(default_factory=list)
    _decisions: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)
    _joints: list[np.ndarray] = field(default_factory=list)
    _distances: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        actor = AgentActor.of(self.agent, self.task.settings)
        self._actor, self._side = jax.device_put(actor), self.agent.sizes.image
        self.blank_memory = actor.first_memory(np.zeros(1))[0]
        self.goal = np.append(self.spot, self.info.goal_height)

    def paint(self, frame: np.ndarray, joints: np.ndarray) -> np.ndarray:
        self._raw_frames.append(self.info.camera.intrinsics.view(frame, self._side))
        self._joints.append(joints)
        self._distances.append(float(np.linalg.norm(self.model.tool(joints) - self.goal)))
        return painter(self.info, self.model, self.spot)(frame, joints)

    def act(
        self, frame: np.ndarray, memory: np.ndarray, joints: np.ndarray, opening: float | None
    ) -> Command:
        image, settings = self.info.camera.intrinsics.view(frame, self._side), self.task.settings
        action_bins = np.array(settings.action_levels, np.float32)
        distances = np.array(self._distances)
        at_goal = np.sum(distances < settings.success_distance)
        if self.mode == "evaluation":
            observation = Observation(image[None], joints[None])  # type: ignore[arg-type]
            output, after = jax.device_get(self._actor.act(observation, memory[None], action_bins))
            action, next_memory, arrived = output.move[0], after[0], output.arrived[0]
            self.said_arrived = bool(arrived)
            done = arrived if self._actor.tells_arrival else at_goal > 0
        else:
            inputs = image, memory, np.float32(self._joints[-1]), np.float32(self.spot)
            own, expert, next_memory = jax.device_get(
                chances(self.task, self._actor.agent, *inputs)
            )
            cumulative = (expert if self.mode == "expert" else own).cumsum(-1)
            choice = np.sum(cumulative[:, :-1] < self.random.random((len(cumulative), 1)), -1)
            action = np.where(
                np.isfinite(cumulative).all(), action_bins[choice], np.float32(np.nan)
            )
            done = at_goal >= min(settings.hold_steps, settings.settle_steps + 2)
            self._decisions.append((image, memory, choice))
        ends = bool(done or distances[-1] > distances.min() + STRAY_DISTANCE)
        return Command(image, action * self.model.largest_step, next_memory, ends)

    def recorded(self) -> Recorded:
        """Return the episode's steps, with the frames as they were before a target was drawn in."""
        memory = np.stack([memory for _, memory, _ in self._decisions])
        spots = np.tile(np.float32(self.spot), (len(memory), 1))
        return Recorded(np.stack(self._raw_frames), np.float32(self._joints), spots, memory)  # type: ignore[arg-type]

    def attempt(self, path: np.ndarray) -> Attempt:
        """Return the episode padded to the horizon. `path` has the start and each move's joints."""
        images, _, choices = map(np.stack, zip(*self._decisions, strict=True))
        moves, numbers = len(path) - 1, np.arange(self.info.horizon)
        rows = numbers.clip(max=max(moves - 1, 0))
        steps = jax.tree.map(lambda column: column[rows], self.recorded().replace(frames=images))
        own = (numbers < moves) & (self.mode == "exploration")
        after = np.float32(path[(rows + 1).clip(max=moves)])
        return Attempt(steps, after, choices[rows], own, numbers >= moves - 1)  # type: ignore[arg-type]
