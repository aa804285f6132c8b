"""The default translator's error on held-out photos, with each of its losses left out in turn.

Each seed holds out other photos.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tyro

import sim2real_jax as s2r

LEFT_OUT = {
    "all losses": (),
    **{f"no {loss} loss": (loss,) for loss in ("adversarial", "cycle", "identity", "paired")},
}
MEASURES = ("arm_error", "armless_error", "translated_error", "histogram_distance")


def main(capture: Path, /, robot: str, seeds: int = 3) -> None:
    model = s2r.robot_model(robot)
    with tempfile.TemporaryDirectory() as folder:
        s2r.calibrate(capture, robot=model, out=(calibrated := Path(folder, "calibrated")))
        print(f"{'':22}", *MEASURES)
        for name, losses in LEFT_OUT.items():
            values, rows = {f"{loss}_weight": 0.0 for loss in losses}, []
            for seed in range(seeds):
                run = shutil.copytree(calibrated, Path(folder, f"{name} {seed}"))
                changes = values | {"seed": seed, "check_translator": False}
                s2r.fit(
                    capture, robot=model, out=run, settings=s2r.changed(s2r.Settings(), changes)
                )
                record = json.loads((run / "translator.json").read_text())
                rows.append([record[measure] for measure in MEASURES])
            means = zip(np.mean(rows, 0), MEASURES, strict=True)
            print(f"{name:22}", *(f"{mean:{len(title)}.4f}" for mean, title in means), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
