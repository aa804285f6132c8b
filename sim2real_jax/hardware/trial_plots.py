"""The heat map and the trajectory plots of a hardware evaluation."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from train.scores import Trial

SUCCESS_DISTANCE, BORDER, MOST_PATHS = 0.10, 0.05, 12
VIEWS = {"From above": (0, 1), "Along x": (1, 2), "Along y": (0, 2)}


def plot_trials(folder: Path, trials: list[Trial]) -> None:
    _heat_map(trials).savefig(folder / "heat_map.png", dpi=130)
    _trajectories(trials[:: -(-len(trials) // MOST_PATHS)]).savefig(
        folder / "trajectories.png", dpi=130
    )


def _heat_map(trials: list[Trial]) -> Figure:
    """Each point of the table takes the success rate of the nearest position, as published."""
    spots, which = np.unique([trial.goal[:2] for trial in trials], axis=0, return_inverse=True)
    won = [trial.distances[-1] <= SUCCESS_DISTANCE for trial in trials]
    rates = 100 * np.bincount(which, won) / np.bincount(which)
    x, y = np.meshgrid(*np.linspace(spots.min(0) - BORDER, spots.max(0) + BORDER, 200).T)
    nearest = np.hypot(x[..., None] - spots[:, 0], y[..., None] - spots[:, 1]).argmin(-1)
    figure = Figure((6, 6), layout="constrained")
    axes = figure.subplots()
    mesh = axes.pcolormesh(x, y, rates[nearest], vmin=0, vmax=100)
    axes.scatter(spots[:, 0], spots[:, 1], c="white", edgecolors="black")
    axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
    figure.colorbar(mesh, label="Trials that ended within 10 cm (%)")
    return figure


def _trajectories(trials: list[Trial]) -> Figure:
    figure = Figure((13, 4.5), layout="constrained")
    figure.suptitle("Paths of the tool point, from each square towards its goal's cross")
    for axes, (title, (across, up)) in zip(figure.subplots(1, 3), VIEWS.items(), strict=True):
        for trial in trials:
            (line,) = axes.plot(trial.tool[:, across], trial.tool[:, up], "s-", markevery=[0])
            axes.plot(
                trial.goal[across], trial.goal[up], "x", color=line.get_color(), markersize=10
            )
        axes.set(
            title=title, xlabel=f"{'xyz'[across]} (m)", ylabel=f"{'xyz'[up]} (m)", aspect="equal"
        )
    return figure
