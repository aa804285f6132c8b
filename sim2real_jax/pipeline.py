"""The training commands. Each checks its input before JAX loads, and skips finished stages."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from deploy.capture.folder import Capture
from deploy.errors import Sim2RealError
from deploy.vision.optics import Calibration
from envs_mjx.settings import ArmSettings
from sim2real_jax.config.robots import RobotSpec, as_captured
from sim2real_jax.config.schema import Settings
from sim2real_jax.evaluation.commands import SEED as EVALUATION_SEED
from sim2real_jax.evaluation.photo_score import ensure_photo_score
from sim2real_jax.reports.pages import report_run
from sim2real_jax.runs.folder import POLICY_FILE, RunFolder
from sim2real_jax.runs.lineage import settings_with_encoder, student_settings
from sim2real_jax.runs.preparation import prepared_run
from sim2real_jax.runs.records import PhotoScore
from sim2real_jax.runs.resolve import resolve
from sim2real_jax.runtime import hosts
from sim2real_jax.runtime.progress import say, stage
from sim2real_jax.stages.calibration import calibrated_run, check_capture
from sim2real_jax.stages.export import exporting, run_score
from train.evaluation.scores import SimulatedEvaluation
from train.settings import CameraGuess

DEFAULTS = Settings()
TRUSTED_FRACTION = 0.9


@dataclass(frozen=True)
class Result:
    folder: Path
    policy: Path | None  # None without `export`, or for a task that exists only in simulation.
    evaluation: SimulatedEvaluation  # In simulation, on the frames that the policy was trained on.
    steps_per_second: float
    on_photos: PhotoScore | None = None  # Of a tracking policy's file, on held-out photos.


def calibrate(
    capture: Path | str,
    *,
    robot: RobotSpec,
    out: Path | str,
    camera: CameraGuess = DEFAULTS.camera,
    arm: ArmSettings = DEFAULTS.arm,
) -> Calibration:
    """Find the camera from a capture's markers, or without them from the arm itself."""
    settings = Settings(camera=camera, arm=arm)
    settings.check()
    model, settings = as_captured(robot, settings, Path(capture))
    checked = check_capture(Path(capture), model, camera, Path(out))
    with calibrated_run(checked, settings) as (_, cell):
        return cell.camera


def fit(
    capture: Path | str, *, robot: RobotSpec, out: Path | str, settings: Settings = DEFAULTS
) -> Path:
    """Fit the translator to a capture. Return the path of a sheet of samples."""
    resolved = resolve(robot, settings, Path(out), Path(capture))
    assert resolved.capture is not None

    from sim2real_jax.stages.translator import ensure_translator

    settings = resolved.settings
    with calibrated_run(resolved.capture, settings) as (run, cell):
        ensure_translator(run, cell.capture, settings)
    return run.path / "translator.png"


def train(
    *,
    robot: RobotSpec,
    out: Path | str,
    capture: Path | str | None = None,
    teacher: Path | str | None = None,
    settings: Settings | None = None,
) -> Result:
    """Train, evaluate and export a policy: for a capture's cell, or on simulated frames.

    `teacher` is a run to start from. Its settings are used unless some are given.
    """
    capture, teacher = (None if path is None else Path(path) for path in (capture, teacher))
    settings = settings or (DEFAULTS if teacher is None else student_settings(teacher))
    only_simulated = settings.task.only_simulated
    has_file, file = settings.export and not only_simulated, Path(out, POLICY_FILE)
    with hosts.together(), ExitStack() as held, ExitStack() as until_evaluated:
        begin_export = None
        if has_file and hosts.leads() and not file.exists():  # It imports on an idle core.
            export = exporting(Path(out), file, settings.agent.encoder)
            begin_export = until_evaluated.enter_context(export)
        prepared = prepared_run(robot, Path(out), capture, settings, teacher=teacher)
        run, settings, photos = held.enter_context(prepared)
        _ensure_agent(run, settings, photos)
        if hosts.leads():
            _refuse_diverged(run)
            if begin_export:
                begin_export()
            _ensure_evaluation(run, settings)
            until_evaluated.close()
            if photos and settings.tracks and run.policy.exists():
                held_out, _ = photos.split(settings.seed, settings.sicgan.held_out_share)
                ensure_photo_score(run, photos, held_out, settings.randomization)
            report_run(run, settings)
    if only_simulated:
        say(f"{only_simulated}, so there is no policy file.")
    score = run_score(run)
    if has_file and photos and not score.passes:
        say(
            f"This policy failed its evaluation: {score}. `sim2real run` will refuse it. "
            "Train into a new --out with more --steps."
        )
    elif score.fraction < TRUSTED_FRACTION:
        say("This policy often misses even in simulation. Train for more --steps before using it.")
    return Result(
        folder=run.path,
        policy=run.policy if has_file else None,
        evaluation=run.evaluation.read(),
        steps_per_second=run.agent.read().steps_per_second or 0.0,
        on_photos=run.photo_score.read_if_present(),
    )


def _refuse_diverged(run: RunFolder) -> None:
    if (agent := run.agent.read()).ending == "diverged":
        raise Sim2RealError(
            f"Training went NaN after {agent.steps:,} steps. {run.path} keeps its best checkpoint, "
            f"from step {agent.kept_steps:,}. Train into a new --out with a lower "
            "--a2c.learning-rate."
        )


def _ensure_agent(run: RunFolder, settings: Settings, capture: Capture | None) -> None:
    if run.agent.exists():
        say(f"Using the agent already in {run.path}.")
    else:
        from sim2real_jax.stages.policy import train_agent

        train_agent(run, settings, capture)


def _ensure_evaluation(run: RunFolder, settings: Settings) -> None:
    if not run.evaluation.exists():
        from sim2real_jax.evaluation.simulated import score_actor
        from sim2real_jax.runs.agent import load_actor

        world, actor = load_actor(run, settings)
        episodes, heat_map = settings.evaluation_episodes, run.path / "evaluation.png"
        with stage("Evaluating in simulation"):
            run.evaluation.write(score_actor(world, actor, episodes, EVALUATION_SEED, heat_map))


def transfer(
    capture: Path | str, *, robot: RobotSpec, out: Path | str, settings: Settings = DEFAULTS
) -> Result:
    """Run every stage, from a capture folder to `out/policy.onnx`."""
    check_exportable(settings)
    return train(robot=robot, out=out, capture=capture, settings=settings)


def export(run: Path | str, *, out: Path | str | None = None, encoder: Any = None) -> Path:
    """Write a run's policy file, to `out` or into the run. Give its `encoder`, if it had one.

    An interrupted run gives its last checkpoint, as `policy-STEPS.onnx`, and can still be resumed.
    """
    folder = RunFolder.open(Path(run))
    settings = settings_with_encoder(folder, encoder)
    check_exportable(settings)
    file = folder.policy if out is None else Path(out)
    if file.exists():
        raise Sim2RealError(f"{file} exists. Name a new file with --out.")
    if folder.interrupted:
        from sim2real_jax.runs.interrupted import finished_copy

        with folder.locked(), TemporaryDirectory() as scratch:
            copy = finished_copy(folder, settings, Path(scratch))
            steps = copy.agent.read().steps
            say(f"{folder.path} is unfinished. Using its checkpoint after {steps:,} steps.")
            return export(copy.path, out=out or file.with_stem(f"policy-{steps}"), encoder=encoder)
    if not folder.finetune.exists():
        _ensure_evaluation(folder, settings)
    with stage("Exporting"), exporting(folder.path, file, encoder):
        return file


def check_exportable(settings: Settings) -> None:
    """Raise if the task exists only in simulation."""
    if reason := settings.task.only_simulated:
        raise Sim2RealError(
            f"{reason}, so there can be no policy file. Use `sim2real train` and "
            "`sim2real evaluate`, or position control with one set of action levels."
        )
