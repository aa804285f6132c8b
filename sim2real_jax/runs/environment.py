"""The simulated environment, for a user's own learner."""

from dataclasses import replace
from pathlib import Path

from deploy.errors import Sim2RealError
from envs_mjx.env import World
from sim2real_jax.config.robots import RobotSpec, as_captured, robot_model
from sim2real_jax.config.schema import Settings, without_own_code
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runs.resolve import with_keep_out
from sim2real_jax.runs.world import run_world
from sim2real_jax.runtime.cpu import tune_for_jax


def environment(
    robot: RobotSpec | None = None,
    *,
    run: Path | str | None = None,
    settings: Settings | None = None,
) -> World:
    """Return a robot's environment on simulated frames, or that of a run's cell.

    It uses the settings `task`, `randomization`, `image_size`, `shadows` and `translate`.
    A run's own are used unless some are given.
    """
    tune_for_jax()
    if run is None:
        stored = Settings()
        model, settings = as_captured(robot or "irb120", settings or stored, None)
        folder = RunFolder(Path(), model.name, model.mjcf, None)
    else:
        folder = RunFolder.open(Path(run))
        if robot is not None and robot_model(robot).name != folder.robot:
            raise Sim2RealError(f"{run} is a run of the {folder.robot}. Leave out the robot.")
        files = [file for file in (folder.agent, folder.plan, folder.translator) if file.exists()]
        stored = without_own_code(files[0].settings()) if files else Settings()
    settings = settings or stored
    settings.check()
    if settings.task.traits.picks:
        raise Sim2RealError("There is no environment for the pick task. Use `train` for it.")
    if run and (settings.task.kind, settings.arm) != (stored.task.kind, stored.arm):
        raise Sim2RealError(f"{run} has its own task and arm. Start from `settings_of(run)`.")
    if folder.capture_digest and settings.translate and not folder.translator.exists():
        raise Sim2RealError(
            f"{run} has no translator yet. Run `sim2real fit`, or do not translate."
        )
    distil = replace(stored.distil, when="always" if run and folder.distilled.exists() else "never")
    return run_world(folder, replace(with_keep_out(settings, folder.mjcf, None), distil=distil))
