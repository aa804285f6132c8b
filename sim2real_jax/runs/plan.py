"""A run's plan: the settings that it began with, which a resumed run must repeat."""

import shutil
from dataclasses import replace
from typing import Any

from deploy.errors import Sim2RealError
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import first_difference
from sim2real_jax.runs.folder import RunFolder, Stage, Weights
from sim2real_jax.runs.records import PlanRecord
from sim2real_jax.stages.distillation import with_distillation_chosen

SWEEP_AND_LOGS = (
    *("members", "stages", "perception"),
    *("metrics.csv", "tensorboard/training", "tensorboard/evaluation"),
)


def check_or_write_plan(
    run: RunFolder, settings: Settings, own_code: dict[str, str], sweep: dict[str, Any] | None
) -> None:
    plan = run.plan.read_if_present()
    if plan is None:
        _clear_earlier_plan(run)
        new = PlanRecord(settings=settings, given=settings.given, own_code=own_code, sweep=sweep)
        return run.plan.write(new)
    if (plan.sweep is None) != (sweep is None):
        kind = "a single run" if plan.sweep is None else "a sweep"
        raise Sim2RealError(f"{run.path} holds {kind}. Choose a new --out.")
    # These two alter nothing that is learnt, so they are free to change.
    planned = replace(
        plan.settings, check_translator=settings.check_translator, export=settings.export
    )
    if run.capture_digest is not None:  # The plan of an older release may still say "auto".
        planned = with_distillation_chosen(planned)
    old_code, old_sweep, sweep = plan.own_code, plan.sweep or {}, sweep or {}
    differences = [
        first_difference(planned, settings),
        *(
            f"another {n} of yours"
            for n in own_code | old_code
            if own_code.get(n) != old_code.get(n)
        ),
        *(f"{n} {old_sweep[n]}, not {sweep[n]}" for n in sweep if sweep[n] != old_sweep[n]),
    ]
    if difference := next(filter(None, differences), None):
        raise Sim2RealError(
            f"{run.path} was begun with {difference}. "
            "Give the same settings to carry on, or choose a new --out."
        )
    return None


def has_trained(run: RunFolder) -> bool:
    """Tell whether the run, or any trial of its sweep, has an agent or a checkpoint of one."""
    return run.unfinished(Stage.FINETUNE).exists() or any(run.path.rglob(run.agent.path.name))


def _clear_earlier_plan(run: RunFolder) -> None:
    """Remove what was written for a plan that never trained, or the new plan would take it up."""
    if has_trained(run):
        raise Sim2RealError(
            f"{run.path} holds an agent and no plan.json, as a sweep's trial does, so it cannot "
            "be resumed. Use `sim2real export` on it, or choose a new --out."
        )
    for path in (
        *(file.path for file in (run.teacher, run.knowledge, run.finetune)),
        *(run.weights(Weights.TEACHER), run.empty_cell, run.curve),
        *(run.path / name for name in SWEEP_AND_LOGS),
    ):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
