"""The command that compares settings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

import sim2real_jax as api
from sim2real_jax.cli.common import DEFAULTS, Out, RobotName
from sim2real_jax.config.schema import Settings
from sim2real_jax.runtime import hosts

if TYPE_CHECKING:
    from sim2real_jax.sweeps.ranking import Ranked

Vary = Annotated[tyro.conf.UseAppendAction[list[list[str]]], tyro.conf.arg(metavar="NAME=VALUES")]
MAX_PRINTED_ROWS = 30


def sweep(
    robot: RobotName,
    out: Out,
    vary: Vary = [],  # noqa: B006
    seeds: int = 3,
    samples: int = 0,
    early_stopping: bool = True,
    at_once: int | None = None,
    capture: Path | None = None,
    settings: Settings = DEFAULTS,
) -> None:
    """Train many settings and seeds in one compiled program, and rank the settings.

    Args:
        vary: A setting and its values, such as a2c.learning-rate=1e-3,3e-3 or
            preset=sicgan-small,cyclegan-small. With --samples it may be a range, such as
            discount=0.8..0.99.
        seeds: Number of seeds for each setting, counting up from --seed.
        samples: Number of settings to draw at random. 0 tries the whole grid.
        early_stopping: Stop a setting that is far behind the others.
        at_once: Number of trials that train in parallel. By default, as many as suit the devices.
        capture: Train on frames translated to look like this capture, not on simulated ones.
    """
    from sim2real_jax.sweeps.search import parse  # NumPy would slow `--help`.

    result = api.sweep(
        parse(text for texts in vary for text in texts),
        robot=robot,
        out=out,
        capture=capture,
        settings=settings,
        seeds=seeds,
        samples=samples,
        early_stopping=early_stopping,
        at_once=at_once,
    )
    if not hosts.leads():
        return
    print("In simulation, % of episodes that ended within. The interval is of the rate that ranks.")
    print(
        f"{'rank':>4}{'1 cm':>7}{'5 cm':>7}{'95% interval':>15}"
        f"{'10 cm':>7}{'error cm':>10}{'seeds':>7}"
    )
    for place, row in enumerate(result.ranking[:MAX_PRINTED_ROWS], 1):
        print(f"{place:4}{_line(row)}")
    print(f"Report: {result.folder / 'report.html'}\nBest run: {result.ranking[0].best_run}")
    if all(row.ending == "diverged" for row in result.ranking):
        raise api.Sim2RealError("Every setting went NaN. Try lower learning rates in a new --out.")


def _line(row: "Ranked") -> str:
    ends = [f"{100 * end:.1f}" for end in (row.interval_low, row.interval_high) if end is not None]
    ending = "" if row.ending == "finished" else f" ({row.ending})"
    return (
        f"{100 * row.stopped_1cm:7.1f}{100 * row.stopped_5cm:7.1f}{' to '.join(ends) or '-':>15}"
        f"{100 * row.stopped_10cm:7.1f}{row.median_error_cm:10.2f}{row.seeds:7}"
        f"  {row.label}{ending}"
    )


COMMANDS = (sweep,)
