"""A sweep's results: its settings ranked, as tables and curves."""

import json
import math
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from matplotlib.figure import Figure
from scipy.special import stdtrit

from deploy.files import write_table
from sim2real_jax.reports.images import save_figure
from sim2real_jax.sweeps.search import Values
from sim2real_jax.sweeps.trials import CURVE, SweepTrial
from train.evaluation.scores import wilson_interval

SCORES = (
    "stopped_1cm",
    "false_arrivals",
    "stopped_5cm",
    "stopped_10cm",
    "reached_5cm",
    "reached_10cm",
    "median_error_cm",
)
AVERAGED = ("stopped_1cm", "stopped_5cm", "stopped_10cm", "median_error_cm")
NAMED_CURVES = 10
TITLES = ("Fraction that ended within 5 cm", "Median error, cm")


@dataclass(frozen=True)
class Ranked:
    """One setting. Its metrics are means over the seeds that ran."""

    setting: int
    values: Values
    ending: str  # Finished only if every seed did.
    seeds: int
    stopped_1cm: float
    stopped_5cm: float
    interval_low: float | None  # Of the rate that ranks, at 95%. None for one seed.
    interval_high: float | None
    stopped_10cm: float
    median_error_cm: float
    best_run: Path

    @property
    def label(self) -> str:
        parts = (
            f"{name.rpartition('.')[2]}={_as_text(each)}" for name, each in self.values.items()
        )
        return " ".join(parts) or "as given"


def rank(trials: list[SweepTrial], candidates: list[Values]) -> list[Ranked]:
    """Order the settings by success rate and then by error, with the finished ones first."""
    by_setting = defaultdict(list)
    for trial in trials:
        if trial.run.agent.exists():
            by_setting[trial.setting].append(trial)
    measure = "stopped_1cm" if all(each.settings.tracks for each in trials) else "stopped_5cm"
    rows = [_ranked(n, candidates[n - 1], ran, measure) for n, ran in by_setting.items()]
    return sorted(
        rows, key=lambda r: (r.ending != "finished", -vars(r)[measure], r.median_error_cm)
    )


def interval(fractions: list[float], episodes: int) -> tuple[float, float] | tuple[None, None]:
    """Return a 95% interval of the mean, from the seeds' rates and all their episodes.

    It spans Student's over the seeds and Wilson's over the episodes: seeds can agree by chance.
    """
    if len(fractions) < 2:
        return None, None
    half = float(stdtrit(len(fractions) - 1, 0.975)) * stdev(fractions) / len(fractions) ** 0.5
    low, high = wilson_interval(middle := mean(fractions), episodes)
    return round(max(min(middle - half, low), 0.0), 4), round(min(max(middle + half, high), 1.0), 4)


def write_results(folder: Path, ranking: list[Ranked], trials: list[SweepTrial]) -> None:
    values = {row.setting: {n: _as_text(each) for n, each in row.values.items()} for row in ranking}
    summary = []
    for place, row in enumerate(ranking, 1):
        metrics = asdict(row) | {"best_run": row.best_run.relative_to(folder).as_posix()}
        del metrics["values"]
        summary.append({"rank": place, "setting": row.setting} | values[row.setting] | metrics)
    write_table(folder / "ranking.csv", summary)
    write_table(folder / "members.csv", [_trial_row(m, values[m.setting]) for m in trials])
    save_figure(folder / "curves.png", _curves(ranking, trials))


def _ranked(setting: int, values: Values, ran: list[SweepTrial], measure: str) -> Ranked:
    endings = {trial.progress()[0] for trial in ran}
    ending = next(each for each in ("diverged", "stopped", "finished") if each in endings)
    scores = {trial: trial.run.evaluation.read() for trial in ran}
    best = max(ran, key=lambda t: (vars(scores[t])[measure] or 0, -scores[t].median_error_cm))

    def average(name: str) -> float:
        # A trial that ended in format version 1 has no `stopped_1cm`.
        found = [getattr(each, name) for each in scores.values()]
        return math.nan if None in found else round(mean(found), 4)

    rates = [vars(each)[measure] for each in scores.values()]
    low, high = interval(rates, sum(each.episodes for each in scores.values()))
    means = {name: average(name) for name in AVERAGED}
    return Ranked(
        setting,
        values,
        ending,
        len(ran),
        interval_low=low,
        interval_high=high,
        best_run=best.run.path,
        **means,
    )


def _trial_row(trial: SweepTrial, values: Values) -> dict[str, Any]:
    row = {"setting": trial.setting, "seed": trial.settings.seed, **values}
    if not trial.run.agent.exists():
        return row | {"ending": "skipped"} | dict.fromkeys(["steps", *SCORES, "episodes", "run"])
    agent, scores = trial.run.agent.read(), trial.run.evaluation.read()
    row |= {"ending": agent.ending, "steps": agent.steps}
    row |= {name: getattr(scores, name) for name in (*SCORES, "episodes")}
    return row | {"run": trial.run.path.relative_to(trial.sweep).as_posix()}


def _curves(ranking: list[Ranked], trials: list[SweepTrial]) -> Figure:
    """A line is the mean over a setting's seeds, and its band runs from the worst to the best."""
    points: dict[int, dict[int, list]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        for at, scores in trial.progress()[1].items():
            points[trial.setting][at].append(scores)
    figure = Figure((12, 6), layout="constrained")
    for axes, name, title in zip(figure.subplots(1, 2), CURVE, TITLES, strict=True):
        axes.set(title=title, xlabel="steps")
        for place, row in enumerate(ranking):
            steps = sorted(points[row.setting])
            seeds = [[each[name] for each in points[row.setting][at]] for at in steps]
            if place >= NAMED_CURVES:
                axes.plot(steps, list(map(mean, seeds)), color="0.8", zorder=0)
                continue
            label = f"{place + 1}. {row.label}"
            axes.plot(steps, list(map(mean, seeds)), f"C{place}.-", label=label)
            band = list(map(min, seeds)), list(map(max, seeds))
            axes.fill_between(steps, *band, color=f"C{place}", alpha=0.15)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2)
    return figure


def _as_text(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, tuple) else value
