"""The one loop that fits generators: it checks them, keeps the best, and can be resumed."""

import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import jax
import numpy as np

from deploy.errors import Sim2RealError
from sim2real_jax.progress import say, stage
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.run_world import restore
from sim2real_jax.settings import Settings
from train.batches import Batches
from train.checkpoint import save_network
from train.sicgan import Fit, FitState
from train.sicgan_loss import BothWays

CHECKS, FEWEST_BETWEEN, MOST_BETWEEN = 8, 50, 2000
SAVE_EVERY_S, SAVING_SHARE = 15.0, 0.05
UNFINISHED = "unfinished"

Row = dict[str, Any]
# Handed the state and the rows so far, it fills in the last row and ranks the generators.
Check = Callable[[FitState, list[Row]], tuple[bool, float]]


@dataclass
class Progress:
    done: int = 0
    rows: list[Row] = field(default_factory=list)  # One for each check.
    sums: dict[str, float] = field(default_factory=dict)  # Of the losses since the last.
    best_update: int = 0
    best_rank: tuple[bool, float] = (True, float("inf"))

    def add(self, losses: dict[str, float]) -> None:
        self.done += 1
        self.sums = {name: self.sums.get(name, 0.0) + loss for name, loss in losses.items()}

    def new_row(self) -> None:
        count = self.done - (self.rows[-1]["update"] if self.rows else 0)
        means = {f"training_{name}": total / count for name, total in self.sums.items()}
        self.rows, self.sums = [*self.rows, {"update": self.done, **means}], {}


@dataclass(frozen=True)
class Fitting:
    run: RunFolder
    name: str
    settings: Settings  # Recorded, so that it is only ever resumed with the same.
    fit: Fit

    def finish(
        self, title: str, state: FitState, batches: Batches, check: Check | None
    ) -> tuple[BothWays, Progress]:
        """The best generators by the `check`, or with none the last. `state` is the first."""
        updates = self.fit.settings.updates
        between = min(max(updates // CHECKS, FEWEST_BETWEEN), MOST_BETWEEN, -(-updates // 2))
        state, best, progress = self._resumed(state)
        due = time.monotonic() + SAVE_EVERY_S
        with stage(title, updates) as advance:
            while progress.done < updates:
                state, arrays = self.fit.update(state, batches(progress.done))
                losses = {name: float(loss) for name, loss in jax.device_get(arrays).items()}
                if not np.isfinite(list(losses.values())).all():
                    self._forget()
                    raise Sim2RealError("The translator diverged. Lower --sicgan.learning-rate.")
                progress.add(losses)
                if progress.done % between == 0 or progress.done == updates:
                    progress.new_row()
                    rank = check(state, progress.rows) if check else (False, 0.0)
                    if not progress.best_update or rank <= tuple(progress.best_rank):
                        best, progress.best_rank = state.generators, rank
                        progress.best_update = progress.done
                if (began := time.monotonic()) > due:
                    self._save(state, best, progress)
                    now = time.monotonic()
                    due = now + max(SAVE_EVERY_S, (now - began) / SAVING_SHARE)
                advance(progress.done, ", ".join(f"{k} {v:.3f}" for k, v in losses.items()))
        return best, progress

    def _resumed(self, state: FitState) -> tuple[FitState, BothWays, Progress]:
        if not self.run.has(f"{UNFINISHED}/{self.name}"):
            return state, state.generators, Progress()
        with self.run.record(f"{UNFINISHED}/{self.name}") as record:
            progress = Progress(**record["progress"])
        say(f"Resuming after update {progress.done:,}.")
        checkpoint = f"{UNFINISHED}/{self.name}-{progress.done}"
        state, best = restore(self.run, checkpoint, (state, state.generators))
        return self.fit.placed(state), best, progress

    def _save(self, state: FitState, best: BothWays, progress: Progress) -> None:
        """The record names a whole checkpoint at every moment."""
        folder = self.run.path / UNFINISHED
        save_network(newest := folder / f"{self.name}-{progress.done}", (state, best))
        record = {"progress": asdict(progress), "settings": asdict(self.settings)}
        self.run.write(f"{UNFINISHED}/{self.name}", record)
        for older in set(folder.glob(f"{self.name}-*")) - {newest}:
            shutil.rmtree(older)

    def _forget(self) -> None:
        (self.run.path / UNFINISHED / f"{self.name}.json").unlink(missing_ok=True)


def tidy(run: RunFolder) -> None:
    shutil.rmtree(run.path / UNFINISHED, ignore_errors=True)
