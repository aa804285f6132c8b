"""The published IRB120 task on plain frames: reach the centre of the cube.

Published: 100% within 10 cm, with the best agent found after 6.35 million steps (Güitta-López
et al. 2025, section 5.2). That agent saw translated frames; the paper gives no figure at 5 cm.
"""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import tyro

import sim2real_jax as s2r


def main(
    steps: int = 150_000,
    seeds: tuple[int, ...] = (0, 1, 2),
    as_json: Annotated[bool, tyro.conf.arg(name="json")] = False,
) -> None:
    rows = []
    for seed in seeds:
        task = s2r.TaskSettings(goal_height=0.03)
        settings = s2r.Settings(steps=steps, seed=seed, task=task, evaluation_episodes=1000)
        with tempfile.TemporaryDirectory() as folder:
            scores = s2r.train(robot="irb120", out=Path(folder), settings=settings).evaluation
        for measure, published in (
            ("reached_10cm", 100.0),
            ("reached_5cm", None),
            ("stopped_5cm", None),
        ):
            name = f"IRB120, {measure}, {steps:,} steps, seed {seed}"
            measured = round(100 * getattr(scores, measure), 1)
            rows.append({"name": name, "published": published, "measured": measured})
    if as_json:
        print(json.dumps(rows))
        return
    print(f"{'':48}{'published':>10}{'measured':>10}")
    for row in rows:
        print(f"{row['name']:48}{row['published'] or '-':>10}{row['measured']:>10}")


if __name__ == "__main__":
    tyro.cli(main)
