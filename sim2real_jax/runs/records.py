"""The contents of a run folder's JSON files. Field names are the files' keys."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from deploy.settings_fields import INLINE, OMIT_IF_NONE
from deploy.vision.optics import Calibration
from nets.settings import ColumnSettings
from sim2real_jax.config.schema import Settings
from train.evaluation.scores import Evaluation
from train.settings import CameraGuess

Ending = Literal["finished", "stopped", "diverged"]


@dataclass(frozen=True)
class Identity:
    format_version: int
    versions: dict[str, str]
    robot: str
    capture_digest: str | None
    mjcf: str


@dataclass(frozen=True, kw_only=True)
class PlanRecord:
    """What training began with. A run resumes only with the same."""

    settings: Settings
    given: tuple[str, ...] = ()  # The names of the settings that the user gave.
    own_code: dict[str, str]  # Digests of the user's reward, encoder, teacher and knowledge.
    sweep: dict[str, Any] | None


@dataclass(frozen=True)
class CalibrationRecord:
    camera: Calibration = field(metadata=INLINE)
    camera_settings: dict[str, Any]
    view_reference: Any
    # For a capture without joint angles: the initial guess, the matched photos and their poses.
    guess: CameraGuess | None = field(default=None, metadata=OMIT_IF_NONE)
    rows: list[int] | None = field(default=None, metadata=OMIT_IF_NONE)
    joints: np.ndarray | None = field(default=None, metadata=OMIT_IF_NONE)


@dataclass(frozen=True)
class GeneratorRecord:
    metrics: dict[str, Any] = field(metadata=INLINE)  # On held-out images.
    fault: str | None  # The check that the generator failed, in words.
    update: int  # After which the best checkpoint was taken.
    settings: Settings


@dataclass(frozen=True)
class TranslatorRecord(GeneratorRecord):
    other_fault: str | None  # Of the generator that the policy does not depend on.
    light: list[float]
    shadow: float


@dataclass(frozen=True)
class TeacherRecord:
    digest: str
    capture_digest: str | None
    columns: list[ColumnSettings]  # Of the students that the teacher already has, oldest first.
    new_column: ColumnSettings | None  # None when the run fine-tunes a copy of the teacher.


@dataclass(frozen=True)
class KnowledgeRecord:
    """The knowledge graph's embedding, with one row for each object."""

    source: str
    objects: list[str]
    labels: list[list[str]]
    rows: np.ndarray


@dataclass(frozen=True, kw_only=True)
class AgentRecord:
    ending: Ending
    steps: int
    kept_steps: int  # After which the best checkpoint was taken.
    steps_per_second: float | None = field(default=None, metadata=OMIT_IF_NONE)  # In simulation.
    versions: dict[str, str]
    settings: Settings


@dataclass(frozen=True)
class RobotEvaluation:
    """One evaluation on the robot during `finetune`."""

    steps: int  # Of training.
    robot_steps: int  # Of training and evaluation together.
    scores: Evaluation = field(metadata=INLINE)


@dataclass(frozen=True)
class PhotoScore:
    """Perception's score on single frames. Errors are along the table, for the targets found."""

    photos: int
    cubes: int
    found: float
    median_error_mm: float | None
    error_95_mm: float | None  # The 95th percentile.
    false_sightings: int  # Photos in which a target was seen with none drawn in.

    def __str__(self) -> str:
        found = f"found {self.found:.0%} of {self.cubes} targets that were drawn in"
        if self.median_error_mm is not None:
            found += f", to a median of {self.median_error_mm} mm (95% within {self.error_95_mm})"
        return (
            f"On {self.photos} held-out photos, perception {found}. "
            f"With none drawn in, it saw a target in {self.false_sightings} of them"
        )
