"""Seconds that each command and its Python call take, here and in another checkout.

Each starts with an empty compile cache, unless its row says otherwise. `evaluate` and `export` take
the run that their own checkout's `transfer` made.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import tyro
from timing import COMMAND, HERE, timed

Rows = Iterator[tuple[str, float]]


def transfers(checkout: Path, capture: Path, robot: str, out: Path, seed: int) -> Rows:
    command = *COMMAND, "transfer", capture, "--robot", robot, "--seed", seed, "--out"
    cache = out / f"cache-{seed}"
    yield f"transfer, seed {seed}", timed(cache, *command, out / f"run-{seed}", checkout=checkout)
    if checkout == HERE:
        yield f"transfer, seed {seed}, cached", timed(cache, *command, out / f"again-{seed}")


def other_commands(checkout: Path, capture: Path, robot: str, out: Path) -> Rows:
    run = out / "run-0"
    for name, *arguments in (
        ("inspect", capture, "--robot", robot, "--out", out / "overlay.png"),
        ("evaluate", run, "--episodes", 40),
        ("export", run, "--out", out / "policy.onnx"),
        ("doctor",),
        ("fake", "--robot", robot),
    ):
        how = {"checkout": checkout, "until": "is ready" if name == "fake" else None}
        yield name, timed(out / f"cache-{name}", *COMMAND, name, *arguments, **how)


def python_calls(checkout: Path, capture: Path, robot: str, out: Path) -> Rows:
    calls, run = {"Gymnasium's first frame": "ReachEnv().reset()"}, str(out / "run-0")
    if checkout == HERE:
        inputs = f"{str(capture)!r}, robot={robot!r}"
        calls |= {
            "transfer, from Python": f"transfer({inputs}, out={str(out / 'called')!r})",
            "inspect, from Python": f"inspect({inputs}, out={str(out / 'called.png')!r})",
            "evaluate, from Python": f"evaluate({run!r}, episodes=40)",
            "export, from Python": f"export({run!r}, out={str(out / 'called.onnx')!r})",
            "doctor, from Python": "doctor()",
        }
    for number, (name, call) in enumerate(calls.items()):
        program = f"import sim2real_jax; sim2real_jax.{call}"
        yield name, timed(out / f"cache-call-{number}", "-c", program, checkout=checkout)


def main(
    capture: Path,
    /,
    robot: str = "irb120",
    seeds: int = 3,
    other: Path | None = None,
    out: Path | None = None,
) -> None:
    """`other` is a checkout of another commit. With `out` the runs are kept."""
    with tempfile.TemporaryDirectory() as scratch:
        sides = {}
        for name, checkout in {"here": HERE, "other": other}.items():
            if checkout:
                (folder := Path(out or scratch, name).resolve()).mkdir(parents=True)
                sides[name] = checkout.resolve(), capture.resolve(), robot, folder
        # The checkouts take turns, so that a change in the machine's load falls on both.
        rounds = [(transfers, seed) for seed in range(seeds)] + [(other_commands,), (python_calls,)]
        for rows, *extra in rounds:
            for side, inputs in sides.items():
                for name, seconds in rows(*inputs, *extra):
                    print(f"{side:6}{name:28}{seconds:6.1f}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
