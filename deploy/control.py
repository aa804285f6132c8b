"""The control loop: look, decide, check, move."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from deploy.arm_model import ArmModel
from deploy.errors import Sim2RealError
from deploy.interfaces import Camera, Robot
from deploy.policy_file import Policy

MOST_REFUSALS_IN_A_ROW = 5

Ending = Literal["arrived", "out of steps", "blocked"]


@dataclass(frozen=True)
class Episode:
    ending: Ending
    joints: np.ndarray  # Measured: at the start, then after each step.
    refused_steps: int

    @property
    def arrived(self) -> bool:
        return self.ending == "arrived"


def run_episode(policy: Policy, robot: Robot, camera: Camera) -> Episode:
    """Drive the arm from where it stands until the policy says that it has arrived."""
    info = policy.info
    model, largest_step = ArmModel(info.mjcf, info.margin), np.array(info.largest_step)
    path, memory = [_measure(robot, model)], policy.blank_memory
    refused: list[bool] = []

    def episode(ending: Ending) -> Episode:
        return Episode(ending, np.array(path), sum(refused))

    for _ in range(info.horizon):
        command = policy.act(camera.read(), memory)
        if command.arrived:
            return episode("arrived")
        if not np.isfinite(command.joint_delta).all():
            raise Sim2RealError("The policy gave a move that is not a number. Train it again.")
        here, memory = _measure(robot, model), command.memory
        step = np.clip(command.joint_delta, -largest_step, largest_step)
        there = np.clip(here + step, model.low, model.high)
        refused.append(not model.allows(here, there))
        if not refused[-1]:
            robot.move_to(there)
        path.append(_measure(robot, model))
        if sum(refused[-MOST_REFUSALS_IN_A_ROW:]) == MOST_REFUSALS_IN_A_ROW:
            return episode("blocked")
    return episode("out of steps")


def _measure(robot: Robot, model: ArmModel) -> np.ndarray:
    # From outside the limits, clipping the next goal to them would command a leap.
    joints, slack = np.array(robot.joints(), float), 1e-3
    fits = joints.shape == model.low.shape
    if not (fits and np.all((model.low - slack <= joints) & (joints <= model.high + slack))):
        raise Sim2RealError(
            f"The robot reports the joints {joints.round(3).tolist()}, which are outside this "
            "policy's limits. Check that they are radians, and move the arm near its home pose."
        )
    return joints
