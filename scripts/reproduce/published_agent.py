"""The published network on the published task, from pixels and its reward alone (thesis, 4.2.2).

Published, for M2 under position control after 8 million steps of A3C: 99.6% within 5 cm, and 99.98%
within 10 cm. `--preset paper` changes the batch, the learning rate and the scale of the returns.
"""

import tempfile
from pathlib import Path

import tyro
from rows import AsJson, print_rows, row

import sim2real_jax as s2r


def main(steps: int = 2_000_000, out: Path | None = None, as_json: AsJson = False) -> None:
    """With `out` the run is kept, with its curve.png, and a second call carries on."""
    values = {"steps": steps, "evaluation_interval": 250_000}
    with tempfile.TemporaryDirectory() as scratch:
        settings = s2r.changed(s2r.preset("paper"), values)
        scores = s2r.train(robot="irb120", out=out or scratch, settings=settings).evaluation
    name = f"M2, position control, the published agent, {steps:,} steps"
    rows = [
        row(f"{name}, 5 cm", 99.6, scores.within_5cm.success),
        row(f"{name}, 10 cm", 99.98, scores.within_10cm.success),
    ]
    print_rows(rows, as_json)


if __name__ == "__main__":
    tyro.cli(main)
