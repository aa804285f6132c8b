"""The figures by which a policy is judged. Importing this does not start JAX."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Evaluation:
    """Shares of the episodes, unless the name says otherwise. An episode ends on `arrived`."""

    reached_10cm: float
    reached_5cm: float
    stopped_10cm: float
    stopped_5cm: float
    said_arrived: float
    median_error_cm: float
    mean_steps: float
    refused_steps: int
    episodes: int


@dataclass(frozen=True)
class Trial:
    """One episode outside the simulator."""

    goal: np.ndarray
    tool: np.ndarray  # The tool point at the start and after each step.
    arrived: bool
    refused_steps: int

    @property
    def distances(self) -> np.ndarray:
        return np.linalg.norm(self.tool - self.goal, axis=-1)


def score_trials(trials: list[Trial]) -> Evaluation:
    rows = [
        (t.distances.min(), t.distances[-1], t.arrived, len(t.tool) - 1, t.refused_steps)
        for t in trials
    ]
    return summarize(*np.transpose(rows))


def summarize(
    nearest: np.ndarray,
    final: np.ndarray,
    arrived: np.ndarray,
    steps: np.ndarray,
    refused: np.ndarray,
) -> Evaluation:
    """Each argument has one value an episode. Distances are metres."""
    return Evaluation(
        reached_10cm=float(np.mean(nearest <= 0.10)),
        reached_5cm=float(np.mean(nearest <= 0.05)),
        stopped_10cm=float(np.mean(final <= 0.10)),
        stopped_5cm=float(np.mean(final <= 0.05)),
        said_arrived=float(np.mean(arrived)),
        median_error_cm=round(100 * float(np.median(final)), 2),
        mean_steps=float(np.mean(steps)),
        refused_steps=int(np.sum(refused)),
        episodes=len(final),
    )
