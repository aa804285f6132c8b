"""Metrics, periodic evaluation and checkpoints of one agent's training, alone or in a sweep."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from envs_mjx.env import World
from nets.policy.recurrent_agent import Agent
from sim2real_jax.config.schema import Settings
from sim2real_jax.evaluation.periodic import PeriodicEvaluation
from sim2real_jax.reports.images import save_figure
from sim2real_jax.runs.checkpoints import Checkpoint, Checkpoints
from sim2real_jax.runs.folder import RunFolder, Stage, Weights, versions
from sim2real_jax.runs.metric_log import MetricLog, Row
from sim2real_jax.runs.records import AgentRecord, Ending
from train.checkpoint import save_network
from train.rl.trainer import Hyperparameters, Training

MOST_ROWS, FEWEST_ROLLOUTS_A_ROW, LOG_EVERY_S = 500, 10, 10.0


@dataclass
class Totals:
    done: int = 0  # Rollouts.
    timed: int = 0  # Rollouts that compiled nothing, and the seconds that they took.
    seconds: float = 0.0
    sums: Row = field(default_factory=dict)  # Of the metrics since the last row.
    rows: list[Row] = field(default_factory=list)


@dataclass
class AgentCheckpoint(Checkpoint):
    tally: Totals = field(default_factory=Totals)
    curve: list[Row] = field(default_factory=list)


def are_finite(metrics: Row) -> bool:
    return all(map(math.isfinite, metrics.values()))


class TrainingLog:
    """It continues from the run's latest checkpoint, if there is one."""

    def __init__(
        self, run: RunFolder, settings: Settings, hparams: Hyperparameters, eval_world: World
    ) -> None:
        self.run, self.settings, self.hparams = run, settings, hparams
        self._checkpoints = Checkpoints(run, Stage.AGENT, AgentCheckpoint)
        self._saved = self._checkpoints.latest() or AgentCheckpoint()
        self._totals = self._saved.tally
        self.periodic = PeriodicEvaluation(eval_world, self._saved.curve)
        self._metrics = MetricLog(run.path / "metrics.csv", run.path / "tensorboard/training")
        self._curve = MetricLog(run.curve, run.path / "tensorboard/evaluation")
        self._written_at = time.monotonic()

    @property
    def done(self) -> int:
        return self._totals.done

    @property
    def steps(self) -> int:
        return self.done * self.settings.a2c.batch

    @property
    def remark(self) -> str:
        """A summary of the latest metrics, for the progress bar."""
        rows = self._totals.rows[-10:]
        if self.settings.tracks and rows:  # It explores too widely to stay within a centimetre.
            reward, error = rows[-1]["reward"], rows[-1].get("foot_error_px")
            return f"reward {reward:.2f}" + (f", perception {error:.2f} px" if error else "")
        won, lost = (sum(row[name] for row in rows) for name in ("terminated", "truncated"))
        return f"{won / max(won + lost, 1e-9):.0%} of episodes succeed while exploring"

    def restore(self, like: Training) -> Training:
        """Return the state in the latest checkpoint. `like` gives only shapes."""
        training, best = self._checkpoints.restore(self._saved, (like, like.learner.agent))
        self.periodic.best_agent = best if self.periodic.rows else None
        return training

    def note(self, metrics: Row, seconds: float | None, fetch_agent: Callable[[], Agent]) -> bool:
        """Log one rollout, and evaluate the agent if that is due. Return whether it was."""
        totals, rollouts = self._totals, self.hparams.rollouts
        totals.done += 1
        totals.timed, totals.seconds = totals.timed + bool(seconds), totals.seconds + (seconds or 0)
        totals.sums = {name: totals.sums.get(name, 0.0) + value for name, value in metrics.items()}
        rollouts_a_row = max(-(-rollouts // MOST_ROWS), FEWEST_ROLLOUTS_A_ROW)
        if totals.done in (1, rollouts) or totals.done % rollouts_a_row == 0:
            before = totals.rows[-1]["steps"] if totals.rows else 0
            count = (self.steps - before) / self.settings.a2c.batch
            means = {name: total / count for name, total in totals.sums.items()}
            totals.rows.append({"steps": self.steps} | means)
            totals.sums = {}
        interval = max(self.settings.evaluation_interval // self.settings.a2c.batch, 1)
        at_interval = totals.done % interval == 0 and rollouts - totals.done > interval / 2
        # An untrained tracking policy finds nothing, and its frames are slow to render.
        if evaluates := at_interval or (totals.done == 1 and not self.settings.tracks):
            self.periodic.add(fetch_agent(), self.steps)
        if evaluates or time.monotonic() > self._written_at + LOG_EVERY_S:
            self._write_logs()
        return evaluates

    def save(self, training: Training) -> None:
        record = AgentCheckpoint(self._totals, self.periodic.rows, done=self.done)
        best = self.periodic.best_agent or training.learner.agent
        self._checkpoints.save(record, (training, best))

    def save_best(self, last: Agent, most_episodes: int) -> tuple[Agent, int]:
        """Save the better of the last agent and the best earlier one. Return it and its steps."""
        best, steps = self.periodic.kept(last, self.steps, most_episodes)
        save_network(self.run.weights(Weights.AGENT), best)
        self._write_logs()
        save_figure(self.run.path / "curve.png", self.periodic.plot(self._totals.rows))
        return best, steps

    def finish(self, ending: Ending, kept_steps: int) -> None:
        timed_steps = self._totals.timed * self.settings.a2c.batch
        record = AgentRecord(
            ending=ending,
            steps=self.steps,
            kept_steps=kept_steps,
            steps_per_second=timed_steps / max(self._totals.seconds, 1e-9),
            versions=versions(),
            settings=self.settings,
        )
        self.run.agent.write(record)
        self.run.remove_finished_checkpoints()

    def _write_logs(self) -> None:
        self._metrics.write(self._totals.rows)
        self._curve.write(self.periodic.rows)
        self._written_at = time.monotonic()
