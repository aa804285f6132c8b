"""Evaluating the agent on fixed episodes as it trains, and choosing its best checkpoint."""

from dataclasses import dataclass, field

from matplotlib.figure import Figure

from envs_mjx.env import World
from nets.policy.recurrent_agent import Agent
from sim2real_jax.evaluation.simulated import score_actor
from sim2real_jax.runs.metric_log import Row
from train.evaluation.scores import SimulatedEvaluation
from train.rl.actor import actor_for
from train.rl.tracking.agent import TrackingWorld

EPISODES, SEED = 40, 123
RECHECK_EPISODES, RECHECK_SEED, CLEAR_LEAD = 200, 124, 0.02
TITLES = {
    "reward": "Reward a step, while exploring",
    "foot_error_px": "Perception's mean error while training, in pixels",
    "entropy": "The controller's entropy",
    "mean_return": "Mean return",
    "stopped_1cm": "Fraction that ended within 1 cm",
    "stopped_5cm": "Fraction that ended within 5 cm",
}


@dataclass
class PeriodicEvaluation:
    world: World
    rows: list[Row] = field(default_factory=list)
    best_agent: Agent | None = None

    @property
    def measure(self) -> str:
        return "stopped_1cm" if isinstance(self.world, TrackingWorld) else "stopped_5cm"

    @property
    def best_row(self) -> Row:
        return max(reversed(self.rows), key=lambda row: row[self.measure])

    def add(self, agent: Agent, steps: int) -> None:
        scores = self._score(agent, EPISODES, SEED)
        names = ("reached_10cm", "reached_5cm", "stopped_5cm", "median_error_cm", self.measure)
        row = {"steps": steps, "mean_return": scores.within_5cm.mean_return}
        self.rows.append(row | {name: getattr(scores, name) for name in names})
        if self.best_row is self.rows[-1]:
            self.best_agent = agent

    def kept(self, last: Agent, steps: int, most_episodes: int) -> tuple[Agent, int]:
        """Return the best agent and its steps. An earlier one must also win on fresh episodes."""
        if not self.rows and isinstance(self.world, TrackingWorld):
            return last, steps  # There is no other, and the final evaluation follows.
        if not self.rows or self.rows[-1]["steps"] != steps:
            self.add(last, steps)
        if self.best_agent is None or self.best_row is self.rows[-1]:
            return last, steps
        episodes = min(RECHECK_EPISODES, most_episodes)  # The first few may favour one by luck.
        earlier, later = (
            getattr(self._score(agent, episodes, RECHECK_SEED), self.measure)
            for agent in (self.best_agent, last)
        )
        if earlier > later + CLEAR_LEAD:
            return self.best_agent, int(self.best_row["steps"])
        return last, steps

    def plot(self, training: list[Row]) -> Figure:
        """Plot the evaluations, or if there were none the `training` metrics."""
        rows, names = self.rows, ("mean_return", self.measure)
        if not rows:
            perceives = any("foot_error_px" in row for row in training)
            rows, names = training, ("reward", "foot_error_px" if perceives else "entropy")
        figure, steps = Figure((10, 4)), [row["steps"] for row in rows]
        figure.subplots_adjust(0.07, 0.13, 0.98, 0.92)
        for axes, name in zip(figure.subplots(1, 2), names, strict=True):
            axes.plot(steps, [row[name] for row in rows], ".-")
            axes.set(title=TITLES[name], xlabel="steps")
        return figure

    def _score(self, agent: Agent, episodes: int, seed: int) -> SimulatedEvaluation:
        return score_actor(self.world, actor_for(agent, self.world), episodes, seed)
