"""What a run's agent starts from: a teacher's weights, or a knowledge graph's embedding."""

import hashlib
import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from deploy.errors import Sim2RealError, reading
from deploy.safety.arm_model import ArmModel
from nets.settings import ColumnSettings
from sim2real_jax.config.given import with_given
from sim2real_jax.config.presets import preset
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import first_difference
from sim2real_jax.runs.folder import RunFolder, Weights
from sim2real_jax.runs.json_file import decode, encode
from sim2real_jax.runs.records import KnowledgeRecord, TeacherRecord
from sim2real_jax.runtime.progress import say

FIXED_BY_TEACHER = ("image_size", "task.kind", "task.action_levels", "agent.", "knowledge.")


def student_columns(run: RunFolder) -> list[ColumnSettings]:
    """Return the sizes of each student column in the run's progressive network, oldest first."""
    teacher = run.teacher.read_if_present()
    return [] if teacher is None else [*teacher.columns, *filter(None, [teacher.new_column])]


@dataclass(frozen=True)
class Lineage:
    knowledge: KnowledgeRecord | None
    teacher: TeacherRecord | None = None
    teacher_weights: Path | None = None

    @classmethod
    def of(cls, settings: Settings, mjcf: str, teacher: Path | None) -> "Lineage":
        if teacher is None:
            from sim2real_jax.semantic.embedding import embed

            return cls(decode(KnowledgeRecord | None, embed(settings)))
        run = RunFolder.open(teacher)
        student_settings(teacher)  # Refuses a run that cannot teach.
        _refuse_mismatch(run, settings, mjcf)
        digest, weights = hashlib.sha256(), run.weights(Weights.AGENT)
        with reading(weights, "Give a run that has finished training."):
            for file in sorted(filter(Path.is_file, weights.rglob("*"))):
                digest.update(file.read_bytes())
        column = settings.student if settings.inherit == "progressive" else None
        record = TeacherRecord(digest.hexdigest(), run.capture_digest, student_columns(run), column)
        return cls(run.knowledge.read_if_present(), record, weights)

    @property
    def digests(self) -> dict[str, str]:
        return {
            name: hashlib.sha256(json.dumps(encode(record)).encode()).hexdigest()
            for name, record in (("teacher", self.teacher), ("knowledge", self.knowledge))
            if record is not None
        }

    def copy_into(self, run: RunFolder) -> None:
        """Files that the run already has are kept, since its plan has checked their digests."""
        if self.teacher and self.teacher_weights and not run.teacher.exists():
            shutil.copytree(self.teacher_weights, run.weights(Weights.TEACHER), dirs_exist_ok=True)
            run.teacher.write(self.teacher)
        if self.knowledge:
            if not run.knowledge.exists():
                run.knowledge.write(self.knowledge)
            say(f"The policy's knowledge is from {self.knowledge.source}.")


def settings_of(run: Path | str) -> Settings:
    """Return the settings that a run was trained with."""
    folder = RunFolder.open(Path(run))
    settings, plan = folder.agent.settings(), folder.plan.read_if_present()
    return settings if plan is None else with_given(settings, plan.given)


def settings_with_encoder(run: RunFolder, encoder: Any) -> Settings:
    """Return the agent's settings with the user's encoder, if any, which the file only names."""
    settings = (run.plan if run.interrupted else run.agent).settings()
    if encoder is None:
        return settings
    return replace(settings, agent=replace(settings.agent, encoder=encoder))


def student_settings(teacher: Path | str) -> Settings:
    """Return a teacher's settings, without those about its own cell and its own teacher."""
    settings = settings_of(teacher)
    if settings.tracks:
        raise Sim2RealError(
            f"{teacher} has a tracking policy, which has no students. Run `sim2real transfer` on a "
            "capture of the changed cell, or train the teacher with --preset camera-only."
        )
    defaults = preset("camera-only")
    reset = ("translate", "real_to_sim", "sicgan", "distil", "camera", "inherit", "student")
    given = tuple(name for name in settings.given if name.partition(".")[0] not in reset)
    return replace(settings, given=given, **{name: getattr(defaults, name) for name in reset})


def _refuse_mismatch(teacher: RunFolder, settings: Settings, mjcf: str) -> None:
    if difference := first_difference(teacher.agent.settings(), settings, FIXED_BY_TEACHER):
        raise Sim2RealError(f"The teacher {teacher.path} has {difference}. Give the same.")
    theirs, own = (len(ArmModel(each).home) for each in (teacher.mjcf, mjcf))
    if theirs != own:
        raise Sim2RealError(f"The teacher moves {theirs} joints, and this robot has {own}.")
