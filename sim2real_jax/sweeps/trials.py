"""A sweep's trials. Each is a run folder, through which processes see one another's progress."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from deploy.capture.tables import read_table
from sim2real_jax.config.schema import Settings
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runs.records import Ending

CURVE = ("stopped_5cm", "median_error_cm")

Curve = dict[int, dict[str, float]]  # By steps.


@dataclass(eq=False)
class SweepTrial:
    sweep: Path
    stages: RunFolder  # Has the stages before its training.
    setting: int  # Its candidate's number, from 1.
    settings: Settings
    _final: tuple[Ending, Curve] | None = field(default=None, init=False)

    @cached_property
    def run(self) -> RunFolder:
        name = f"{self.setting}-seed-{self.settings.seed}"
        return replace(self.stages, path=self.sweep / "members" / name)

    def create(self) -> None:
        """Make the folder. It gets a copy of the camera and translator, so that it can be moved."""
        if not self.run.identity.exists():
            self.stages.copy_stages(self.run.path)

    def progress(self) -> tuple[Ending | None, Curve]:
        """Return how it ended, if it has, and its learning curve so far."""
        if self._final is not None:
            return self._final
        ended, file = self.run.agent.exists(), self.run.curve
        rows = read_table(file, ["steps", *CURVE]) if file.exists() else []
        curve = {int(row.number("steps")): {n: row.number(n) for n in CURVE} for row in rows}
        if not ended:
            return None, curve
        self._final = self.run.agent.read().ending, curve
        return self._final
