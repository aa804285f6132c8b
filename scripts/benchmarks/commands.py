"""Seconds that each command takes with default settings, here and in another checkout.

Each starts with an empty compile cache, but for the second `transfer`. `evaluate` and `export` take
the run that their own checkout's `transfer` made.
"""

import tempfile
from pathlib import Path

import tyro
from timing import COMMAND, HERE, timed

FIRST_FRAME = "import sim2real_jax; sim2real_jax.ReachEnv().reset()"


def times(checkout: Path, capture: Path, robot: str, out: Path) -> dict[str, float]:
    def cold(name: str, *arguments: object, **how: str) -> tuple[str, float]:
        return name, timed(out / f"cache-{name}", *arguments, checkout=checkout, **how)

    def command(name: str, *arguments: object, **how: str) -> tuple[str, float]:
        return cold(name, *COMMAND, name, *arguments, **how)

    run, inputs = out / "run", (capture, "--robot", robot, "--out")
    rows = [command("transfer", *inputs, run)]
    if checkout == HERE:
        rows.append(("transfer, cached", command("transfer", *inputs, out / "again")[1]))
    rows += [
        command("inspect", *inputs, out / "overlay.png"),
        command("evaluate", run, "--episodes", 40),
        command("export", run, "--out", out / "policy.onnx"),
        command("doctor"),
        command("fake", "--robot", robot, until="is ready"),
        cold("Gymnasium's first frame", "-c", FIRST_FRAME),
    ]
    return dict(rows)


def main(
    capture: Path, /, robot: str = "irb120", other: Path | None = None, out: Path | None = None
) -> None:
    """`other` is a checkout of another commit. With `out` the runs are kept."""
    with tempfile.TemporaryDirectory() as scratch:
        for number, checkout in enumerate(filter(None, (HERE, other))):
            (folder := Path(out or scratch, str(number)).resolve()).mkdir(parents=True)
            print(checkout)
            for name, seconds in times(checkout, capture.resolve(), robot, folder).items():
                print(f"  {name:26}{seconds:6.1f}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
