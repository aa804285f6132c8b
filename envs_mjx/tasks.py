"""The tasks by name."""

from envs_mjx.arm import Arm
from envs_mjx.grasp import Grasp
from envs_mjx.reach import Reach
from envs_mjx.settings import TaskSettings

TASKS = {"reach": Reach, "grasp": Grasp}


def new_task(arm: Arm, settings: TaskSettings) -> Reach:
    return TASKS[settings.kind](arm, settings)
