"""The resumable loop that every training stage runs in, and its checkpoints."""

import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from deploy.errors import reading
from sim2real_jax.runs.folder import RunFolder, Stage
from sim2real_jax.runs.json_file import JsonFile
from sim2real_jax.runtime.progress import stage
from train.checkpoint import Network, load_arrays, save_network

SAVE_EVERY_S, SAVING_FRACTION = 15.0, 0.02


@dataclass(frozen=True)
class LoopStep:
    """What a training loop yields after each step."""

    done: int
    save: Callable[[], None] | None  # Saves a checkpoint. None if none can be taken here.
    remark: str = ""


def run_resumable(
    title: str, total: int, steps: Iterable[LoopStep], should_save: Callable[[bool], bool] = bool
) -> None:
    """Run a loop to its end, with a progress bar and checkpoints.

    `should_save` is told whether a checkpoint is due, and can overrule that.
    """
    pace = None
    with stage(title, total) as advance:
        for step in steps:
            pace = pace or Pace()  # Its clock starts after the first step, which compiles.
            if step.save and should_save(pace.is_due):
                pace.save_now(step.save)
            advance(step.done, step.remark)
            del step  # It holds a training state, which may fill the device.


@dataclass
class Pace:
    """Schedules checkpoints: often, but for only a small fraction of the time."""

    _due: float = field(default_factory=lambda: time.monotonic() + SAVE_EVERY_S)

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def save_now(self, save: Callable[[], None]) -> None:
        began = time.monotonic()
        save()
        now = time.monotonic()
        self._due = now + max(SAVE_EVERY_S, (now - began) / SAVING_FRACTION)


@dataclass(kw_only=True)
class Checkpoint:
    """The JSON part of a checkpoint. Each loop adds its own fields."""

    done: int = 0  # Steps of the loop.


Saved = TypeVar("Saved", bound=Checkpoint)


class Checkpoints(Generic[Saved]):
    """A stage's latest checkpoint: `unfinished/STAGE.json`, and arrays in `STAGE-DONE/`.

    Orbax's `CheckpointManager` lays its steps out otherwise, and could not resume existing runs.
    """

    def __init__(self, run: RunFolder, stage: Stage, kind: type[Saved]) -> None:
        self._file: JsonFile[Saved] = run.unfinished(stage, kind)
        self._stage, self._folder = stage, self._file.path.parent

    def latest(self) -> Saved | None:
        return self._file.read_if_present()

    def restore(self, record: Saved, like: Network, *, partial: bool = False) -> Network:
        """Return the checkpoint's arrays. `like` gives only their structure and shapes."""
        with reading(self._arrays(record), f"Delete {self._folder} to start this stage again."):
            return load_arrays(self._arrays(record), like, partial=partial)

    def save(self, record: Saved, arrays: Any) -> None:
        """The JSON file always names a complete checkpoint, and at most two are ever on disk."""
        previous = self.latest()
        if previous and previous.done == record.done:
            return
        self._keep_only(previous)
        save_network(self._arrays(record), arrays)
        self._file.write(record)
        self._keep_only(record)

    def _arrays(self, record: Saved) -> Path:
        return self._folder / f"{self._stage}-{record.done}"

    def _keep_only(self, record: Saved | None) -> None:
        for folder in self._folder.glob(f"{self._stage}-*"):
            if record is None or folder != self._arrays(record):
                shutil.rmtree(folder)
