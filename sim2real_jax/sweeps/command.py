"""The `sweep` command: train each candidate setting with several seeds, and rank them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim2real_jax.config.checks import check_range
from sim2real_jax.config.files import changed
from sim2real_jax.config.resolution import with_policy_chosen
from sim2real_jax.config.robots import RobotModel, RobotSpec, as_captured
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import to_json
from sim2real_jax.pipeline import DEFAULTS
from sim2real_jax.reports.pages import report_sweep
from sim2real_jax.runs.preparation import prepared_run
from sim2real_jax.runs.resolve import with_keep_out
from sim2real_jax.runtime import hosts
from sim2real_jax.sweeps import search, stages
from sim2real_jax.sweeps.stopping import CHECKS
from sim2real_jax.sweeps.trials import SweepTrial

if TYPE_CHECKING:
    from sim2real_jax.sweeps.ranking import Ranked


@dataclass(frozen=True)
class Sweep:
    ranking: "list[Ranked]"
    folder: Path


@dataclass(frozen=True)
class Plan:
    """The arguments that a resumed sweep must repeat, besides its settings."""

    vary: search.Options
    seeds: int
    samples: int
    early_stopping: bool


@dataclass(frozen=True)
class Group:
    """Candidates that share the stages before training."""

    robot: RobotModel
    capture: Path | None
    settings: Settings
    values: dict[int, search.Values]  # What else each changes, by its number.


def sweep(
    vary: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
    *,
    robot: RobotSpec,
    out: Path | str,
    capture: Path | str | None = None,
    settings: Settings = DEFAULTS,
    seeds: int = 3,
    samples: int = 0,
    early_stopping: bool = True,
    at_once: int | None = None,
) -> Sweep:
    """Train each combination of values with each seed, or `samples` random combinations.

    `vary` gives each setting's name a list of values, or a `Between`. `preset` is a name too.
    """
    settings.check()
    for name, count in (("seeds", seeds), ("samples", samples), ("at_once", at_once)):
        check_range(name, 1 if count is None else count)
    check_range("seed", settings.seed + seeds - 1)
    plan = Plan(search.checked(vary), seeds, samples, early_stopping)
    candidates = search.candidates(plan.vary, samples, seeds, settings.seed)
    folder = None if capture is None else Path(capture)
    shares_perception = len(candidates) > 1 and {*plan.vary} <= {*stages.OF_CONTROLLER}
    stops_early = early_stopping and len(candidates) > 1
    groups = _groups(robot, folder, settings, candidates)
    with ExitStack() as stack:
        trials: list[SweepTrial] = []
        prepared, earlier = [], []  # type: ignore[var-annotated]
        for number, group in enumerate(groups, 1):
            path = Path(out) if number == 1 else Path(out, "stages", str(number))
            if hosts.leads():
                stages.share_stages(earlier, path, group.settings)
            preparing = prepared_run(group.robot, path, folder, group.settings, sweep=to_json(plan))
            prepared.append(stack.enter_context(preparing))
            run, base, _ = prepared[-1]
            earlier.append((run, group.settings))
            # A controller trains in less time than one evaluation takes.
            checked = not shares_perception if base.tracks else stops_early
            # Every setting's first seed goes first, so that poor ones show early.
            trials += [
                SweepTrial(
                    Path(out), run, setting, _trial_settings(group, base, values, seed, checked)
                )
                for seed in range(base.seed, base.seed + seeds)
                for setting, values in group.values.items()
            ]
        from sim2real_jax.sweeps import ranking, slots

        for run, base, photos in prepared:
            own = [each for each in trials[hosts.index() :: hosts.count()] if each.stages == run]
            rivals = [each for each in trials if each.stages == run and stops_early]
            shared = slots.shared_perception(run, base, photos) if shares_perception else None
            slots.train_trials(run, base, photos, own, rivals, at_once, shared)
        hosts.meet()
        ranked = ranking.rank(trials, candidates)
        if hosts.leads():
            ranking.write_results(Path(out), ranked, trials)
            report_sweep(*prepared[0][:2], ranked)
    return Sweep(ranked, Path(out))


def _groups(
    robot: RobotSpec, capture: Path | None, settings: Settings, candidates: list[search.Values]
) -> list[Group]:
    """Group the candidates by their stages. A bad one is refused before anything is written."""
    members: dict[tuple, dict[int, search.Values]] = defaultdict(dict)
    for number, values in enumerate(candidates, 1):
        earlier, later = stages.split(values)
        members[tuple(earlier.items())][number] = later
    groups = []
    for earlier_values, values_by_number in members.items():
        own = stages.applied(settings, dict(earlier_values))
        own.check()
        model, own = as_captured(robot, own, capture)
        group = Group(model, capture, own, values_by_number)
        varied = (_varied(group, own, values) for values in values_by_number.values())
        groups.append(replace(group, settings=with_policy_chosen(own, *varied)))
    return groups


def _varied(group: Group, base: Settings, values: search.Values) -> Settings:
    each = changed(base, values)
    each.check()
    if "task.keep_out" in values or "task.margin" in values:
        each = with_keep_out(each, group.robot.mjcf, group.capture)
    return each


def _trial_settings(
    group: Group, base: Settings, values: search.Values, seed: int, checked: bool
) -> Settings:
    """A trial that is `checked` is evaluated at each quarter of its steps, if not sooner."""
    each = _varied(group, base, values)
    interval = max(each.steps // CHECKS, 1) if checked else each.evaluation_interval
    return replace(each, seed=seed, evaluation_interval=min(interval, each.evaluation_interval))
