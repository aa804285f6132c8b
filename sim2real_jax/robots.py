"""Finding a robot's model, by its name or its file, as the settings change it."""

from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from deploy.capture import Capture, open_capture
from deploy.errors import Sim2RealError, reading
from envs_mjx.robots import built_in_models
from envs_mjx.robots.adapting import Unsuitable, adapted
from envs_mjx.workspace import Workspace
from sim2real_jax.progress import say
from sim2real_jax.settings import Settings
from sim2real_jax.settings_checks import check_group

DEFAULTS = Settings()


@dataclass(frozen=True)
class RobotModel:
    name: str
    mjcf: str
    # Each joint's least and most angle by its maker. We keep a policy within narrower ones.
    legal: tuple[tuple[float, float], ...] = ()

    def open_capture(self, folder: Path, field_of_view_degrees: float = 45.0) -> Capture:
        own = mujoco.MjModel.from_xml_string(self.mjcf).jnt_range
        ends = np.hstack([own, self.legal or own])
        return open_capture(folder, ends.min(1), ends.max(1), field_of_view_degrees)


Robot = str | Path | RobotModel  # A built-in name, or an MJCF or URDF file.


def robot_model(robot: Robot, settings: Settings = DEFAULTS) -> RobotModel:
    if isinstance(robot, RobotModel):
        return robot
    check_group(settings.arm)
    models, file, origins = built_in_models(), Path(robot), None
    legal: tuple[tuple[float, float], ...] = ()
    given = models.get(robot.lower()) if isinstance(robot, str) else None
    if given is None and not file.is_file():
        raise Sim2RealError(
            f"There is no robot called {str(robot)!r}. Choose {', '.join(models)}, or give an MJCF "
            "or URDF file."
        )
    with reading(file, "Give an MJCF or URDF file."):
        try:
            if given is None:
                from envs_mjx.robots.importing import imported

                given, origins, limits = imported(file, settings.arm)
                legal = tuple(map(tuple, limits.tolist()))
            elif settings.arm.tool:
                raise Unsuitable("--tool is for a model file. Use --tool-offset")
            mjcf = adapted(given, settings.arm, settings.task)
        except Unsuitable as error:
            raise Sim2RealError(f"Cannot use {robot}: {error}.") from None
    spec = mujoco.MjSpec.from_string(mjcf)
    if origins:
        say(f"{spec.modelname}: {origins}.\n{_in_flags(spec.compile())}")
    return RobotModel(spec.modelname, mjcf, legal)


def _in_flags(model: mujoco.MjModel) -> str:
    def degrees(radians: np.ndarray) -> str:
        return " ".join(f"{each:g}" for each in np.degrees(radians).round() + 0)

    area, (low, high) = Workspace.of(model), model.jnt_range.T
    corners = " ".join(f"{each:.3g}" for each in np.c_[area.low, area.high].ravel())
    return (
        f"  --home-degrees {degrees(model.key('home').qpos)}\n"
        f"  --low-degrees {degrees(low)} --high-degrees {degrees(high)}\n"
        f"  --workspace {corners}, from {area.inner_radius:.2f} to {area.outer_radius:.2f} m away"
    )
