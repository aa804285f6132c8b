"""The `finetune` command: train a progressive network's student column on the real arm."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from deploy.capture.folder import open_capture
from deploy.errors import Sim2RealError
from deploy.interfaces import Camera, Robot
from deploy.rig import open_rig
from deploy.safety.arm_model import ArmModel
from deploy.safety.safe_arm import SafeArm
from deploy.safety.settings import Safety
from envs_mjx.settings import Randomization
from envs_mjx.tasks.mdps import MDPS
from nets.settings import ColumnSettings
from sim2real_jax.config.checks import check_group
from sim2real_jax.config.presets import THESIS_A3C, preset, with_reward_scale
from sim2real_jax.config.robots import RobotModel, as_captured
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import first_difference
from sim2real_jax.pipeline import check_exportable
from sim2real_jax.reports.pages import report_finetuning
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runs.lineage import student_settings
from sim2real_jax.runs.preparation import prepared_run
from sim2real_jax.runtime.progress import stage
from sim2real_jax.stages.export import exporting
from train.evaluation.scores import Evaluation
from train.settings import ROBOT_STUDENT, FewShotSettings

STILL_PHOTOS = 48
# A real object differs from a painted one, and one day's light from another's, by this much.
LEAST_RANGES: dict[str, Any] = {
    "target_tint": 0.22,
    "target_light": 0.3,
    "shadow": 1.0,
    "light_turn": 180.0,
    "white_balance": 0.04,
}
LEAST_SPANS = {"target_scale": (0.85, 1.15), "exposure": (0.85, 1.15)}
# These need a frame to be rendered again, which a photo cannot be.
NOT_FOR_PHOTOS = ("camera_", "ground_", "sky_", "background_", "arm_", "knock_distance", "noise")
# The goal, the reward and the end of an episode. The rest of the task describes the teacher's cell.
OF_PUBLISHED_TASK = (
    *("goal_height", "success_distance", "hold_steps", "likeliest_level"),
    *("goal_rewards", "goal_deadlines", "distance_cost", "progress_reward", "refusal_cost"),
)


@dataclass(frozen=True)
class Finetuned:
    policy: Path | None  # None if every student evaluated worse than its teacher.
    teacher: Evaluation  # On the robot, with virtual targets.
    best: Evaluation
    robot_steps: int  # Of training and evaluation together.


def finetune(
    teacher: Path | str,
    arm: Robot,
    camera: Camera,
    *,
    capture: Path | str,
    out: Path | str,
    plan: FewShotSettings | None = None,
    safety: Safety | None = None,
) -> Finetuned:
    """Train a student on the arm. `capture` shows the cell as it is now. The same `out` resumes."""
    plan, safety = plan or FewShotSettings(), safety or Safety()
    source = RunFolder.open(Path(teacher))
    check_group(plan)
    settings, model = _finetuning_settings(source, plan), ArmModel(source.mjcf)
    SafeArm(arm, model, safety)  # Refuses another robot's driver before anything is written.
    photos = open_capture(Path(capture), model.low, model.high)
    if not photos.has_joints:
        raise Sim2RealError(f"{capture} has no joints.csv. Take one with `sim2real collect`.")
    robot = _teacher_robot(source, settings, Path(capture))
    with prepared_run(robot, Path(out), Path(capture), settings, teacher=source.path) as prepared:
        run, settings, _ = prepared
        _check_or_write_plan(run, plan)

        from sim2real_jax.finetuning.loop import FinetuningLoop
        from sim2real_jax.runs.agent import inheritance
        from sim2real_jax.runs.world import run_world
        from sim2real_jax.stages.policy_file import policy_info

        world, shifts_camera = run_world(run, settings), settings.randomization.knock_degrees > 0
        info = policy_info(run, settings, world)
        views = photos.photos(settings.image_size, photos.sample(STILL_PHOTOS))
        inherited = inheritance(run, world, settings, np.float32(shifts_camera) * views)
        assert inherited is not None
        loop = FinetuningLoop(run, settings, plan, world, info, inherited)
        try:
            if not loop.finished:
                with open_rig(info, arm, camera, safety, calibrated=True) as (safe, monitored):
                    monitored.expect("empty")
                    loop.run(safe, monitored)
        finally:
            loop.write_results()
        progress = loop.progress
        if progress.best:
            with stage("Exporting"), exporting(run.path, run.policy):
                pass
    first, best = (progress.evaluations[n].scores for n in (0, progress.best))
    report_finetuning(run, settings, best, progress.evaluations)
    return Finetuned(run.policy if progress.best else None, first, best, progress.robot_steps)


def _teacher_robot(teacher: RunFolder, settings: Settings, capture: Path) -> RobotModel:
    """Return the teacher's robot model. The capture must have the same tool and table."""
    own = RobotModel(teacher.robot, teacher.mjcf, arm=settings.arm)
    captured, _ = as_captured(own, settings, capture)
    models = ArmModel(own.mjcf), ArmModel(captured.mjcf)
    apart = np.linalg.norm(models[0].tool(models[0].home) - models[1].tool(models[0].home))
    if apart > 1e-3 or models[0].tool_width != models[1].tool_width:
        raise Sim2RealError(
            f"{capture} was taken with another tool or table than {teacher.path} was trained "
            "for. Use `sim2real transfer` on it."
        )
    return captured


def _finetuning_settings(teacher: RunFolder, plan: FewShotSettings) -> Settings:
    """Return the teacher's settings, adapted to a student that trains on the robot."""
    settings = student_settings(teacher.path)
    check_exportable(settings)
    if teacher.agent.settings().real_to_sim:
        raise Sim2RealError("The teacher needs its translator. Train one without --real-to-sim.")
    if not settings.task.traits.hovers or settings.agent.encoder or settings.task.reward:
        raise Sim2RealError(
            "The teacher must be for the reach task, and have no encoder or reward of your own."
        )
    own, still = settings.randomization, Randomization.none()
    changes = {name: max(getattr(own, name), least) for name, least in LEAST_RANGES.items()}
    for name, span in LEAST_SPANS.items():
        changes[name] = min(*span, *getattr(own, name)), max(*span, *getattr(own, name))
    changes |= {n: value for n, value in vars(still).items() if n.startswith(NOT_FOR_PHOTOS)}
    a2c = replace(preset("camera-only").a2c, reward_scale=settings.a2c.reward_scale)
    task, student = settings.task, plan.student
    if plan.method == "published":
        task = replace(task, **{name: getattr(MDPS["m2"], name) for name in OF_PUBLISHED_TASK})
        # A critic that comes from the teacher keeps the scale that it learnt.
        scale = 1.0 if settings.agent.critic_width else a2c.reward_scale
        a2c = replace(with_reward_scale(THESIS_A3C, scale), rollout_steps=task.horizon)
        student = ColumnSettings() if student == ROBOT_STUDENT else student
        student = replace(student, critic="published")
    return replace(
        settings,
        translate=False,
        seed=plan.seed,
        task=task,
        student=student,
        randomization=replace(own, **changes),
        a2c=replace(a2c, learning_rate=plan.learning_rate or a2c.learning_rate),
    )


def _check_or_write_plan(run: RunFolder, plan: FewShotSettings) -> None:
    if not run.finetune.exists():
        run.finetune.write(plan)
    if difference := first_difference(run.finetune.read(), plan):
        raise Sim2RealError(
            f"{run.path} was begun with {difference}. Give the same, or choose a new --out."
        )
