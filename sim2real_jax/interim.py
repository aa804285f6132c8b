"""Trying the agent on the same few episodes as it trains, and keeping its best checkpoint."""

from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from deploy.tables import append_row, read_table
from nets.agent import Agent
from train.evaluate import play
from train.policy import AgentActor
from train.rollout import World
from train.scores import SimulatedEvaluation

EPISODES, SEED = 40, 123
PLAY_OFF_EPISODES, PLAY_OFF_SEED, CLEAR_LEAD = 200, 124, 0.02
PLOTTED = {"mean_return": "Mean return", "stopped_5cm": "Share that ended within 5 cm"}


@dataclass
class Checkpoint:
    agent: Agent
    steps: int
    share: float


@dataclass
class Interim:
    world: World
    curve: Path
    _best: Checkpoint | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.curve.unlink(missing_ok=True)  # That of a training which was broken off.

    def add(self, agent: Agent, steps: int) -> Checkpoint:
        scores = self._score(agent, EPISODES, SEED)
        row: dict[str, object] = {
            "steps": steps,
            "mean_return": scores.within_5cm.mean_return,
            "reached_10cm": scores.reached_10cm,
            "reached_5cm": scores.reached_5cm,
            "stopped_5cm": scores.stopped_5cm,
        }
        append_row(self.curve, row)
        tried = Checkpoint(agent, steps, scores.stopped_5cm)
        if self._best is None or tried.share >= self._best.share:
            self._best = tried
        return tried

    def best(self, last: Checkpoint) -> Checkpoint:
        """So few episodes can favour an earlier checkpoint by luck, so it must win a play-off."""
        if self._best is None or self._best is last:
            return last
        earlier, later = (
            self._score(each.agent, PLAY_OFF_EPISODES, PLAY_OFF_SEED).stopped_5cm
            for each in (self._best, last)
        )
        return self._best if earlier > later + CLEAR_LEAD else last

    def plot(self) -> None:
        rows = read_table(self.curve, ["steps", *PLOTTED])
        figure, steps = Figure((10, 4), layout="constrained"), [row.number("steps") for row in rows]
        for axes, (name, title) in zip(figure.subplots(1, 2), PLOTTED.items(), strict=True):
            axes.plot(steps, [row.number(name) for row in rows], ".-")
            axes.set(title=title, xlabel="steps")
        figure.savefig(self.curve.with_suffix(".png"), dpi=80)

    def _score(self, agent: Agent, episodes: int, seed: int) -> SimulatedEvaluation:
        actor = AgentActor.of(agent, self.world.task.settings)
        return play(self.world, actor, episodes, seed).scores()
