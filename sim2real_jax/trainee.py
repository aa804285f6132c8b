"""The books of one agent's training, alone or in a sweep: its logs, curve and checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Literal

from envs_mjx.world import World
from nets.agent import Agent
from sim2real_jax.interim import Interim
from sim2real_jax.metric_log import MetricLog, Row
from sim2real_jax.pictures import save_figure
from sim2real_jax.run_folder import RunFolder, versions
from sim2real_jax.settings import Settings
from sim2real_jax.settings_json import to_json
from sim2real_jax.unfinished import Unfinished
from train.checkpoint import save_network
from train.trainer import Recipe, Training

MOST_ROWS, FEWEST_ROLLOUTS_A_ROW, LOG_EVERY_S = 500, 10, 10.0

Ending = Literal["finished", "stopped", "diverged"]


@dataclass
class Tally:
    done: int = 0  # Rollouts.
    timed: int = 0  # Those among them that compiled nothing, and the seconds they took.
    seconds: float = 0.0
    sums: Row = field(default_factory=dict)  # Of the figures since the last row.
    rows: list[Row] = field(default_factory=list)


def are_finite(figures: Row) -> bool:
    return all(map(math.isfinite, figures.values()))


class Trainee:
    """`judged` is the world in which its checkpoints are tried."""

    def __init__(self, run: RunFolder, settings: Settings, recipe: Recipe, judged: World) -> None:
        self.run, self.settings, self.recipe = run, settings, recipe
        self._unfinished = Unfinished(run, "agent")
        saved = self._unfinished.record() or {"tally": {}, "curve": []}
        self._tally, self.interim = Tally(**saved["tally"]), Interim(judged, saved["curve"])
        self._metrics = MetricLog(run.path, "metrics.csv", "training")
        self._curve, self._logged = MetricLog(run.path, "curve.csv", "evaluation"), time.monotonic()

    @property
    def done(self) -> int:
        return self._tally.done

    @property
    def steps(self) -> int:
        return self.done * self.settings.a2c.batch

    @property
    def remark(self) -> str:
        rows = self._tally.rows[-10:]
        if self.settings.tracks and rows:  # It explores too widely to stay within a centimetre.
            return f"reward {rows[-1]['reward']:.2f}, perception {rows[-1]['foot_error_px']:.2f} px"
        won, lost = (sum(row[name] for row in rows) for name in ("terminated", "truncated"))
        return f"{won / max(won + lost, 1e-9):.0%} of episodes succeed while exploring"

    def resumed(self, like: Training) -> Training:
        """For one that has `done` some. `like` gives only shapes."""
        both = self._unfinished.load(self.done, (like, like.learner.agent))
        self.interim.best_agent = both[1] if self.interim.rows else None
        return both[0]

    def note(self, figures: Row, seconds: float | None, agent: Callable[[], Agent]) -> bool:
        """Count a rollout. Tells whether the agent, which is otherwise not fetched, was tried."""
        tally, rollouts = self._tally, self.recipe.rollouts
        tally.done += 1
        tally.timed, tally.seconds = tally.timed + bool(seconds), tally.seconds + (seconds or 0)
        tally.sums = {name: tally.sums.get(name, 0.0) + value for name, value in figures.items()}
        span = max(-(-rollouts // MOST_ROWS), FEWEST_ROLLOUTS_A_ROW)
        if tally.done == 1 or tally.done % span == 0 or tally.done == rollouts:
            before = tally.rows[-1]["steps"] if tally.rows else 0
            count = (self.steps - before) / self.settings.a2c.batch
            means = {name: total / count for name, total in tally.sums.items()}
            tally.rows.append({"steps": self.steps} | means)
            tally.sums = {}
        between = max(self.settings.evaluation_interval // self.settings.a2c.batch, 1)
        at_interval = tally.done % between == 0 and rollouts - tally.done > between / 2
        # An untrained tracking policy finds nothing, and its frames are slow to draw.
        if tried := at_interval or (tally.done == 1 and not self.settings.tracks):
            self.interim.add(agent(), self.steps)
        if tried or time.monotonic() > self._logged + LOG_EVERY_S:
            self._log()
        return tried

    def save(self, training: Training) -> None:
        record = {"tally": asdict(self._tally), "curve": self.interim.rows}
        best = self.interim.best_agent or training.learner.agent
        self._unfinished.save(self.done, (training, best), record)

    def keep(self, last: Agent, most_episodes: int) -> tuple[Agent, int]:
        """Store the best checkpoint, of which `last` is one. Gives it and its steps."""
        kept = self.interim.kept(last, self.steps, most_episodes)
        save_network(self.run.path / "agent", kept[0])
        self._log()
        save_figure(self.run.path / "curve.png", self.interim.plot(self._tally.rows))
        return kept

    def finish(self, ending: Ending, kept_steps: int) -> None:
        tally, batch = self._tally, self.settings.a2c.batch
        figures = {"ending": ending, "steps": self.steps, "kept_steps": kept_steps}
        speed = {"steps_per_second": tally.timed * batch / max(tally.seconds, 1e-9)}
        how = {"versions": versions(), "settings": to_json(self.settings)}
        self.run.write("agent", figures | speed | how)
        self.run.tidy()

    def _log(self) -> None:
        self._metrics.write(self._tally.rows)
        self._curve.write(self.interim.rows)
        self._logged = time.monotonic()
