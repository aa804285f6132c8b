"""The verbs. Each checks its input before it starts JAX, and skips stages that a run has done."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from deploy.arm_model import ArmModel
from deploy.capture_notes import CaptureNotes
from deploy.errors import Sim2RealError
from deploy.optics import Calibration
from deploy.safety_settings import merged
from sim2real_jax.cell_stage import Cell, begin_in_cell
from sim2real_jax.export_stage import exporting
from sim2real_jax.judging import SEED as EVALUATION_SEED
from sim2real_jax.progress import say, stage
from sim2real_jax.robots import robot_model
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.settings import Settings, first_difference
from train.scores import SimulatedEvaluation
from train.settings import CameraGuess

DEFAULTS = Settings()
TRUSTED_SHARE = 0.9
TRANSLATOR_SETTINGS = ("seed", "image_size", "shadows", "sicgan", "real_to_sim")
TARGET_SETTINGS = ("randomization", "task.target_size")  # A real-to-sim translator is shown them.


@dataclass(frozen=True)
class Result:
    policy: Path | None  # None without `export`, or for a task that exists only in simulation.
    evaluation: SimulatedEvaluation  # In simulation, on the frames that the policy was trained on.
    steps_per_second: float


def calibrate(
    capture: Path | str, *, robot: str, out: Path | str, camera: CameraGuess = DEFAULTS.camera
) -> Calibration:
    """Find the camera from a capture's markers, or without them from the arm itself."""
    settings = Settings(camera=camera)
    settings.check()
    return begin_in_cell(Path(capture), robot, Path(out), settings)[1].camera


def fit(capture: Path | str, *, robot: str, out: Path | str, settings: Settings = DEFAULTS) -> Path:
    """Fit the translator to a capture. Returns a sheet of samples to look at."""
    settings.check()
    run, cell = begin_in_cell(Path(capture), robot, Path(out), settings)
    _ensure_translator(run, cell, cell.suited(settings))
    return run.path / "translator.png"


def train(
    *, robot: str, out: Path | str, capture: Path | str | None = None, settings: Settings = DEFAULTS
) -> Result:
    """Train, evaluate and export a policy: for a capture's cell, or else on plain frames."""
    settings.check()
    out, settings = Path(out), _with_keep_out(settings, robot, capture)
    if (out / "agent.json").exists():
        whole = (out / "policy.onnx").exists() or settings.task.only_simulated
        missing = "" if whole else f", or run `sim2real export {out}`"
        raise Sim2RealError(f"{out} already holds a trained policy. Choose a new --out{missing}.")
    if capture is None:
        if settings.real_to_sim:
            raise Sim2RealError("real_to_sim needs photos of the cell. Give --capture.")
        run = RunFolder(out, robot, robot_model(robot), None)
        run.claim()
    else:
        run, cell = begin_in_cell(Path(capture), robot, out, settings)
        settings = cell.suited(settings)
        if settings.translate:
            settings = _ensure_translator(run, cell, settings)

    from sim2real_jax import agent_stage

    world, actor, steps_per_second = agent_stage.train_agent(run, settings)
    policy, episodes = run.policy, settings.evaluation_episodes
    reason, heat_map = settings.task.only_simulated, run.path / "evaluation.png"
    exported = settings.export and not reason
    with exporting(run.path, policy) if exported else nullcontext():
        scores = agent_stage.score(world, actor, episodes, EVALUATION_SEED, heat_map)
        run.write("evaluation", asdict(scores))
    if reason:
        say(f"{reason}, so there is no policy file.")
    if scores.stopped_10cm < TRUSTED_SHARE:
        say("This policy often misses even in simulation. Train for more --steps before using it.")
    return Result(policy if exported else None, scores, steps_per_second)


def transfer(
    capture: Path | str, *, robot: str, out: Path | str, settings: Settings = DEFAULTS
) -> Result:
    """Every stage, from a capture folder to `out/policy.onnx`."""
    check_exportable(settings)
    return train(robot=robot, out=out, capture=capture, settings=settings)


def export(run: Path | str, *, out: Path | str | None = None) -> Path:
    """Write a run's policy file: to `out`, or else into the run."""
    folder = RunFolder.open(Path(run))
    check_exportable(folder.settings("agent"))
    file = folder.policy if out is None else Path(out)
    if file.exists():
        raise Sim2RealError(f"{file} exists. Name a new file with --out.")
    with stage("Exporting"), exporting(folder.path, file):
        return file


def check_exportable(settings: Settings) -> None:
    if reason := settings.task.only_simulated:
        raise Sim2RealError(
            f"{reason}, so there can be no policy file. Use `sim2real train` and "
            "`sim2real evaluate`, or position control with one set of action levels."
        )


def _with_keep_out(settings: Settings, robot: str, capture: Path | str | None) -> Settings:
    """Training keeps out of the boxes that the capture was taken with, too."""
    noted = () if capture is None else CaptureNotes.read(Path(capture)).keep_out
    boxes = merged(noted, settings.task.keep_out)
    model = ArmModel(robot_model(robot), settings.task.margin, boxes)
    if refusal := model.refusal(model.home, model.home):
        raise Sim2RealError(f"Episodes cannot start at home: {refusal}. Check --keep-out.")
    return replace(settings, task=replace(settings.task, keep_out=boxes))


def _ensure_translator(run: RunFolder, cell: Cell, settings: Settings) -> Settings:
    """Returns the settings, with the choice made of whether to distil."""
    names = TRANSLATOR_SETTINGS + TARGET_SETTINGS * settings.real_to_sim
    for name in ("translator", "unfinished/translator", "unfinished/pretraining"):
        _refuse_other_settings(run, name, settings, names)
    if run.has("translator"):
        say(f"Using the translator already in {run.path}.")
    else:
        from sim2real_jax.translator_stage import fit_translator

        fit_translator(run, cell, settings)
    _refuse_fault(run, "translator", settings)

    from sim2real_jax import distil_stage

    wanted = distil_stage.is_wanted(run, settings)
    if wanted:
        for name in ("distilled", "unfinished/distilled"):
            _refuse_other_settings(run, name, settings, ("distil.frames", "distil.updates"))
        if not run.has("distilled"):
            distil_stage.distil(run, settings)
        _refuse_fault(run, "distilled", settings)
    return replace(settings, distil=replace(settings.distil, when="always" if wanted else "never"))


def _refuse_other_settings(
    run: RunFolder, name: str, settings: Settings, names: tuple[str, ...]
) -> None:
    if not run.has(name):
        return
    if difference := first_difference(run.settings(name), settings, names):
        raise Sim2RealError(
            f"The translator in {run.path} was fitted with {difference}. "
            "Give the same settings, or choose a new --out."
        )


def _refuse_fault(run: RunFolder, name: str, settings: Settings) -> None:
    with run.record(name) as record:
        fault = record.get("fault")
    if fault is None:
        return
    which = "translator" if name == "translator" else "distilled generator"
    message = f"The {which} {fault}. See {run.path / name}.png."
    if settings.check_translator:
        raise Sim2RealError(
            f"{message} Check the capture with `sim2real inspect`, or fit into a new --out "
            "with more updates, another --seed or another --preset."
        )
    say(message)
