"""Finding a robot's model, by its name or its file, as the settings change it."""

from dataclasses import dataclass
from pathlib import Path

import mujoco

from deploy.errors import Sim2RealError
from envs_mjx.robots import built_in_models
from envs_mjx.robots.adapting import Unsuitable, adapted
from sim2real_jax.settings import Settings

DEFAULTS = Settings()


@dataclass(frozen=True)
class RobotModel:
    name: str
    mjcf: str


Robot = str | Path | RobotModel  # A built-in name, or a file.


def robot_model(robot: Robot, settings: Settings = DEFAULTS) -> RobotModel:
    if isinstance(robot, RobotModel):
        return robot
    models = built_in_models()
    if robot not in models:
        raise Sim2RealError(f"There is no robot called {robot!r}. Choose {' or '.join(models)}.")
    try:
        mjcf = adapted(models[str(robot)], settings.arm, settings.task)
    except Unsuitable as error:
        raise Sim2RealError(f"Cannot use {robot}: {error}.") from None
    return RobotModel(mujoco.MjSpec.from_string(mjcf).modelname, mjcf)
