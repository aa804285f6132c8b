"""The verbs. Each checks its input before it starts JAX, and skips stages that a run has done."""

import hashlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from deploy.arm_model import ArmModel
from deploy.capture import open_capture
from deploy.capture_notes import CaptureNotes
from deploy.errors import Sim2RealError
from deploy.markers import locate_camera
from deploy.optics import Calibration
from deploy.safety_settings import merged
from deploy.view_reference import SIZE as REFERENCE_SIZE
from deploy.view_reference import make_reference
from sim2real_jax.export_stage import exporting
from sim2real_jax.progress import say, stage
from sim2real_jax.robots import robot_model
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.settings import Settings, flatten, from_json
from sim2real_jax.view_check import check_view
from train.scores import Evaluation

DEFAULTS = Settings()
EVALUATION_SEED = 803
REFERENCE_PHOTOS = 64
TRUSTED_SHARE = 0.9
TRANSLATOR_SETTINGS = ("seed", "image_size", "shadows", "sicgan")


@dataclass(frozen=True)
class Result:
    policy: Path
    evaluation: Evaluation  # In simulation, on the frames that the policy was trained on.
    steps_per_second: float


@dataclass(frozen=True)
class _Cell:
    photos: np.ndarray
    joints: np.ndarray
    camera: Calibration


def calibrate(capture: Path | str, *, robot: str, out: Path | str) -> Calibration:
    """Find the camera from a capture's markers, or without them from the arm itself."""
    return _begin_in_cell(Path(capture), robot, Path(out), DEFAULTS)[1].camera


def fit(capture: Path | str, *, robot: str, out: Path | str, settings: Settings = DEFAULTS) -> Path:
    """Fit the translator to a capture. Returns a sheet of samples to look at."""
    settings.check()
    run, cell = _begin_in_cell(Path(capture), robot, Path(out), settings)
    _ensure_translator(run, cell, settings)
    return run.path / "translator.png"


def train(
    *, robot: str, out: Path | str, capture: Path | str | None = None, settings: Settings = DEFAULTS
) -> Result:
    """Train, evaluate and export a policy: for a capture's cell, or else on plain frames."""
    settings.check()
    out, settings = Path(out), _with_keep_out(settings, robot, capture)
    if (out / "agent.json").exists():
        missing = "" if (out / "policy.onnx").exists() else f", or run `sim2real export {out}`"
        raise Sim2RealError(f"{out} already holds a trained policy. Choose a new --out{missing}.")
    if capture is None:
        run = RunFolder(out, robot, robot_model(robot), None)
        run.claim()
    else:
        run, cell = _begin_in_cell(Path(capture), robot, out, settings)
        if settings.translate:
            _ensure_translator(run, cell, settings)

    from sim2real_jax import agent_stage

    world, agent, steps_per_second = agent_stage.train_agent(run, settings)
    with exporting(run.path, run.policy):
        scores = agent_stage.score(world, agent, settings.evaluation_episodes, EVALUATION_SEED)
        run.write("evaluation", asdict(scores))
    if scores.stopped_10cm < TRUSTED_SHARE:
        say("This policy often misses even in simulation. Train for more --steps before using it.")
    return Result(run.policy, scores, steps_per_second)


def transfer(
    capture: Path | str, *, robot: str, out: Path | str, settings: Settings = DEFAULTS
) -> Result:
    """Every stage, from a capture folder to `out/policy.onnx`."""
    return train(robot=robot, out=out, capture=capture, settings=settings)


def evaluate(run: Path | str, *, episodes: int = 1000, seed: int = EVALUATION_SEED) -> Evaluation:
    """Score a run's policy in simulation, on the kind of frames that it was trained on."""
    Settings(evaluation_episodes=episodes, seed=seed).check()
    folder = RunFolder.open(Path(run))

    from sim2real_jax import agent_stage

    return agent_stage.score(*agent_stage.load_agent(folder), episodes, seed)


def export(run: Path | str, *, out: Path | str | None = None) -> Path:
    """Write a run's policy file: to `out`, or else into the run."""
    folder = RunFolder.open(Path(run))
    file = folder.policy if out is None else Path(out)
    if file.exists():
        raise Sim2RealError(f"{file} exists. Name a new file with --out.")
    with stage("Exporting"), exporting(folder.path, file):
        return file


def _begin_in_cell(
    folder: Path, robot: str, out: Path, settings: Settings
) -> tuple[RunFolder, _Cell]:
    mjcf = robot_model(robot)
    model = ArmModel(mjcf)
    capture, notes = open_capture(folder, model.low, model.high), CaptureNotes.read(folder)
    if notes.robot not in (None, robot):
        raise Sim2RealError(f"{folder} is a capture of the {notes.robot}. Check --robot.")
    camera = locate_camera(capture) if capture.has_markers else None
    photos = capture.photos(settings.image_size)

    markers = capture.markers() if camera else None
    digest = hashlib.sha256(repr((capture.intrinsics, markers, notes)).encode())
    digest.update(capture.joints.tobytes())
    for file in [*([folder / "markers.jpg"] if camera else []), *capture.files]:
        digest.update(file.read_bytes())
    run = RunFolder(out, robot, mjcf, digest.hexdigest())
    run.refuse_others()
    if run.has("calibration"):
        with run.record("calibration") as record:
            camera = Calibration.from_json(record)
    else:
        if camera is None:
            from sim2real_jax.arm_matching import camera_from_arm

            camera = camera_from_arm(capture, mjcf)
        if warning := check_view(camera, model):
            say(warning)
        run.claim()
        reference = make_reference(capture.photos(REFERENCE_SIZE, capture.sample(REFERENCE_PHOTOS)))
        extras = {"camera_settings": notes.camera_settings, "view_reference": reference}
        run.write("calibration", camera.to_json() | extras)
    x, y, z = camera.position
    source = f"{len(camera.markers)} markers" if camera.markers else "the arm"
    say(f"{len(photos)} photos. By {source}, the camera is at ({x:.3f}, {y:.3f}, {z:.3f}) m.")
    return run, _Cell(photos, capture.joints, camera)


def _with_keep_out(settings: Settings, robot: str, capture: Path | str | None) -> Settings:
    """Training keeps out of the boxes that the capture was taken with, too."""
    noted = () if capture is None else CaptureNotes.read(Path(capture)).keep_out
    boxes = merged(noted, settings.task.keep_out)
    model = ArmModel(robot_model(robot), settings.task.margin, boxes)
    if refusal := model.refusal(model.home, model.home):
        raise Sim2RealError(f"Episodes cannot start at home: {refusal}. Check --keep-out.")
    return replace(settings, task=replace(settings.task, keep_out=boxes))


def _ensure_translator(run: RunFolder, cell: _Cell, settings: Settings) -> None:
    if not run.has("translator"):
        from sim2real_jax.translator_stage import fit_translator

        fit_translator(run, cell.photos, cell.joints, settings)
        return
    with run.record("translator") as record:
        fitted = dict(flatten(asdict(from_json(Settings, record["settings"]))))
    for name, value in flatten(asdict(settings)):
        if name.startswith(TRANSLATOR_SETTINGS) and fitted[name] != value:
            raise Sim2RealError(
                f"The translator in {run.path} was fitted with {name} {fitted[name]}, not {value}. "
                "Give the same settings, or choose a new --out."
            )
    say(f"Using the translator already in {run.path}.")
