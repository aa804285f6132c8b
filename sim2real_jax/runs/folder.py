"""The run folder. Each stage writes its JSON file last, so that file marks a finished stage."""

import json
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic

import mujoco
import numpy as np
from filelock import FileLock, Timeout

from deploy.errors import Fields, Sim2RealError, check_format, reading
from deploy.files import PARTIAL
from sim2real_jax.runs import records
from sim2real_jax.runs.json_file import JsonFile, Record
from sim2real_jax.runtime import hosts
from sim2real_jax.runtime.memory import shortages_named
from train.evaluation.scores import SimulatedEvaluation
from train.settings import FewShotSettings

FORMAT_VERSION = 2
LOCK, UNFINISHED, POLICY_FILE = ".lock", "unfinished", "policy.onnx"
NUMBER = re.compile(r"(-?\d+\.?\d*(?:e-?\d+)?)")
LIBRARIES = ("sim2real-jax", "jax", "jaxlib", "flax", "optax", "mujoco-mjx", "numpy", "jax2onnx")


class Stage(StrEnum):
    """A stage that saves checkpoints under `unfinished/`."""

    PRETRAINING = auto()
    TRANSLATOR = auto()
    DISTILLED = auto()
    AGENT = auto()
    FINETUNE = auto()


class Weights(StrEnum):
    """A subfolder with a trained network."""

    TRANSLATOR = auto()
    TRANSLATOR_BACK = auto()
    DISTILLED = auto()
    TEACHER = auto()
    AGENT = auto()


@dataclass
class _Json(Generic[Record]):
    """An attribute of `RunFolder` that gives its file `NAME.json`."""

    name: str
    kind: type[Record]

    def __get__(self, run: "RunFolder", _: type) -> JsonFile[Record]:
        return JsonFile(run.path / f"{self.name}.json", self.kind)


@dataclass(frozen=True)
class RunFolder:
    """A run's robot and capture, and its files: for example, `run.agent.read().steps`."""

    path: Path
    robot: str
    mjcf: str
    capture_digest: str | None

    identity = _Json("run", records.Identity)
    plan = _Json("plan", records.PlanRecord)
    calibration = _Json("calibration", records.CalibrationRecord)
    translator = _Json("translator", records.TranslatorRecord)
    distilled = _Json("distilled", records.GeneratorRecord)
    teacher = _Json("teacher", records.TeacherRecord)
    knowledge = _Json("knowledge", records.KnowledgeRecord)
    finetune = _Json("finetune", FewShotSettings)
    agent = _Json("agent", records.AgentRecord)
    evaluation = _Json("evaluation", SimulatedEvaluation)
    photo_score = _Json("photo_score", records.PhotoScore)

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        file = path / "run.json"
        with reading(file, "Give a folder that `sim2real transfer` or `sim2real train` wrote."):
            values = json.loads(file.read_bytes(), object_hook=Fields)
            check_format(file, values["format_version"], FORMAT_VERSION)
            return cls(path, values["robot"], values["mjcf"], values["capture_digest"])

    @property
    def policy(self) -> Path:
        return self.path / POLICY_FILE

    @property
    def empty_cell(self) -> Path:
        return self.path / "empty_cell.png"

    @property
    def part_sheet(self) -> Path:
        return self.path / "part.png"

    @property
    def curve(self) -> Path:
        return self.path / "curve.csv"

    @property
    def interrupted(self) -> bool:
        """Whether the agent's training has not ended, and has a checkpoint."""
        begun = self.plan.exists() and self.unfinished(Stage.AGENT).exists()
        return begun and not self.agent.exists()

    def weights(self, network: Weights) -> Path:
        return self.path / network

    def unfinished(self, stage: Stage, kind: Any = dict) -> JsonFile[Any]:
        """Return the file that names a stage's latest checkpoint. Its loop defines the `kind`."""
        return JsonFile(self.path / UNFINISHED / f"{stage}.json", kind)

    def refuse_others(self, *, any_workspace: bool = False) -> None:
        """Raise unless the folder is new, empty, or holds this same run.

        The workspace may change until training begins, so that a slow calibration is kept.
        """
        if not self.identity.exists():
            return refuse_if_used(self.path)
        found = RunFolder.open(self.path)
        may_change = any_workspace or not self._depends_on_workspace()
        if may_change and found != self and same_but_for_area(found.mjcf, self.mjcf):
            found = replace(found, mjcf=self.mjcf)
        if found != self:
            other = "capture" if found.mjcf == self.mjcf else f"robot model ({found.robot})"
            raise Sim2RealError(f"{self.path} holds a run of another {other}. Choose a new --out.")
        return None

    def _depends_on_workspace(self) -> bool:
        """A real-to-sim translator does too, since it trains on targets in the workspace."""
        fits = (self.translator, self.unfinished(Stage.TRANSLATOR))
        real_to_sim = any(fit.exists() and fit.settings().real_to_sim for fit in fits)
        return real_to_sim or self.plan.exists() or self.agent.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, and keep other commands out of it. The lock ends with its process."""
        self.refuse_others()
        with shortages_named(self.path):
            if not hosts.leads():
                yield
                return
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(self.path / LOCK).acquire(blocking=False)
            except Timeout:
                raise Sim2RealError(
                    f"Another process is using {self.path}. Let it finish, or choose a new --out."
                ) from None
            with lock:
                self.refuse_others()
                if not self.identity.exists() or RunFolder.open(self.path) != self:
                    self.write_identity()
                self.remove_finished_checkpoints()
                yield

    def write_identity(self) -> None:
        self.identity.write(
            records.Identity(FORMAT_VERSION, versions(), self.robot, self.capture_digest, self.mjcf)
        )

    def copy_stages(
        self, path: Path, *, translator: bool = True, later: bool = True
    ) -> "RunFolder":
        """Begin a run with this one's calibration, translator and `later` stages but training."""
        sources = [self.calibration.path]
        if translator:
            sources += map(self.weights, (Weights.TRANSLATOR, Weights.TRANSLATOR_BACK))
            sources.append(self.translator.path)
        if later:
            sources += map(self.weights, (Weights.DISTILLED, Weights.TEACHER))
            sources += (file.path for file in (self.distilled, self.knowledge, self.teacher))
            sources.append(self.empty_cell)
        (copy := replace(self, path=path)).path.mkdir(parents=True, exist_ok=True)
        for source in sources:
            if source.is_dir():
                shutil.copytree(source, path / source.name, dirs_exist_ok=True)
            elif source.exists():
                shutil.copy(source, path)
        copy.write_identity()
        return copy

    def remove_finished_checkpoints(self) -> None:
        folder = self.path / UNFINISHED
        for stage, result in (
            (Stage.PRETRAINING, self.translator),
            (Stage.TRANSLATOR, self.translator),
            (Stage.DISTILLED, self.distilled),
            (Stage.AGENT, self.agent),
        ):
            if result.exists():
                (folder / f"{stage}.json").unlink(missing_ok=True)
                (folder / f".{stage}.json{PARTIAL}").unlink(missing_ok=True)
                for checkpoint in folder.glob(f"{stage}-*"):
                    shutil.rmtree(checkpoint)
        if folder.exists() and not any(folder.iterdir()):
            folder.rmdir()


def same_but_for_area(first: str, second: str) -> bool:
    """Compare two models. Each time that MuJoCo writes one, a rotation's last digit may change."""
    ours, theirs = (NUMBER.split(_without_area(each)) for each in (first, second))
    if ours[::2] != theirs[::2]:
        return False
    return np.allclose(np.array(ours[1::2], float), np.array(theirs[1::2], float), atol=1e-5)


def _without_area(mjcf: str) -> str:
    """Return the model without its workspace and camera side."""
    spec = mujoco.MjSpec.from_string(mjcf)
    for numeric in list(spec.numerics):
        if numeric.name.startswith(("target_", "camera_side")):
            spec.delete(numeric)
    return mujoco.MjSpec.from_string(spec.to_xml()).to_xml()  # Twice, to write both alike.


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def refuse_if_used(path: Path) -> None:
    """Raise unless the folder is new or empty."""
    leftovers = {LOCK, f".run.json{PARTIAL}"}  # From a process that was killed as it began.
    if path.exists() and (not path.is_dir() or {each.name for each in path.iterdir()} - leftovers):
        raise Sim2RealError(f"{path} exists and is not empty. Choose a new --out.")
