"""A sweep of 16 controller settings against one `transfer`, each with an empty compile cache."""

import tempfile
from pathlib import Path

import tyro
from timing import COMMAND, timed

VARIED = ("a2c.learning_rate=1e-3,2e-3,3e-3,5e-3", "discount=0.8,0.85,0.88,0.92")


def main(capture: Path, /, robot: str = "irb120") -> None:
    capture = capture.resolve()
    with tempfile.TemporaryDirectory() as folder:
        same = "--robot", robot, "--out"
        one = timed(Path(folder, "a"), *COMMAND, "transfer", capture, *same, f"{folder}/run")
        vary = "--vary", *VARIED, "--seeds", 1, "--capture", capture
        many = timed(Path(folder, "b"), *COMMAND, "sweep", *vary, *same, f"{folder}/sweep")
    print(f"transfer {one:.0f} s, sweep {many:.0f} s: {many / one:.1f} times as long")


if __name__ == "__main__":
    tyro.cli(main)
