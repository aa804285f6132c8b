"""The verbs. Each checks its input before it starts JAX, and skips stages that a run has done."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from deploy.arm_model import ArmModel
from deploy.capture import open_capture
from deploy.errors import Sim2RealError
from deploy.markers import locate_camera
from deploy.optics import Calibration
from envs_mjx.robots import built_in_models
from sim2real_jax.progress import say
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.settings import Settings, flatten, from_json
from sim2real_jax.view_check import check_view
from train.scores import Evaluation

DEFAULTS = Settings()
EVALUATION_SEED = 803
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
    """Find the camera from a capture's markers."""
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
    out = Path(out)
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
    scores = agent_stage.score(world, agent, settings.evaluation_episodes, EVALUATION_SEED)
    run.write("evaluation", asdict(scores))
    agent_stage.write_policy(run, world, agent, run.policy)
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

    from sim2real_jax import agent_stage

    agent_stage.write_policy(folder, *agent_stage.load_agent(folder), file)
    return file


def robot_model(robot: str) -> str:
    models = built_in_models()
    if robot not in models:
        raise Sim2RealError(f"There is no robot called {robot!r}. Choose {' or '.join(models)}.")
    return models[robot]


def _begin_in_cell(
    folder: Path, robot: str, out: Path, settings: Settings
) -> tuple[RunFolder, _Cell]:
    mjcf = robot_model(robot)
    model = ArmModel(mjcf)
    capture = open_capture(folder, model.low, model.high)
    camera = locate_camera(capture)
    check_view(camera, model)
    cell = _Cell(capture.photos(settings.image_size), capture.joints, camera)

    digest = hashlib.sha256(repr((capture.intrinsics, capture.markers())).encode())
    digest.update(capture.joints.tobytes())
    for file in [folder / "markers.jpg", *capture.files]:
        digest.update(file.read_bytes())
    run = RunFolder(out, robot, mjcf, digest.hexdigest())
    run.claim()
    if not run.has("calibration"):
        run.write("calibration", camera.to_json())
    x, y, z = camera.position
    say(
        f"{len(capture.files)} photos. From {len(camera.markers)} markers, the camera is at "
        f"({x:.3f}, {y:.3f}, {z:.3f}) m, with an error of {camera.error_px:.2f} px."
    )
    return run, cell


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
