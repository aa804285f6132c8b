"""The paper's experiment (Güitta-López et al. 2025, section 5): unpaired translation, zero-shot.

Each translator is fitted without pairs. An agent then learns, on its frames, to reach the centre of
a red cube. With no translator it learns on the published ground and sky. Unlike the paper's, the
translators are small, and the agent is our camera-only one, which imitates a controller.

Published, for the real IRB120: the histogram distances of table 4, here as the simulated frames'
over the translated ones', and 15.8% within 10 cm with no translator.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from rows import AsJson, print_rows, row
from zero_shot import zero_shot

import sim2real_jax as s2r

ROBOT, TRANSLATORS = "irb120", ("sicgan", "cyclegan", "uvcgan", "none")
UNTRANSLATED = np.array([0.0055, 0.0050, 0.0050])
PUBLISHED_GAINS = {
    "sicgan": round(np.mean(UNTRANSLATED / [0.0002, 0.0003, 0.0002]), 1),
    "uvcgan": round(np.mean(UNTRANSLATED / [0.0003, 0.0007, 0.0009]), 1),
}
PUBLISHED_SUCCESS = {"none": 15.8}


def settings_for(translator: str, steps: int, updates: int) -> s2r.Settings:
    task = s2r.preset("m2")
    sicgan = task.sicgan if translator == "none" else s2r.preset(f"{translator}-small").sicgan
    return replace(
        task,
        steps=steps,
        seed=s2r.preset("paper").seed,
        evaluation_episodes=200,
        sicgan=replace(sicgan, updates=updates),
        check_translator=False,  # A failed translator's policy is a result too.
    )


def main(
    capture: Path | None = None,
    out: Path | None = None,
    translators: tuple[str, ...] = TRANSLATORS,
    steps: int = 40_000,
    updates: int = 3200,
    episodes: int = 100,
    as_json: AsJson = False,
) -> None:
    """Without a `capture` it uses the practice cell, and tries the policies there.

    With one, give `out` too, and try each `out/NAME/policy.onnx` in that capture's cell.
    """
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        photos = capture or s2r.PracticeCell(ROBOT).photograph(Path(scratch, "capture"))
        for name in translators:
            run, settings = Path(out or scratch, name), settings_for(name, steps, updates)
            given = None if name == "none" else photos
            result = s2r.train(robot=ROBOT, out=run, capture=given, settings=settings)
            if given:
                record = json.loads((run / "translator.json").read_text())
                gain = round(record["plain_histogram_distance"] / record["histogram_distance"], 1)
                title, published = f"{name}, histogram gain", PUBLISHED_GAINS.get(name)
                rows.append({"name": title, "published": published, "measured": gain})
            simulated = result.evaluation.reached_10cm
            rows.append(row(f"{name}, on its own frames, 10 cm", None, simulated))
            if capture is None:
                in_cell = zero_shot(result.policy, settings.task, episodes)
                rows.append(
                    row(f"{name}, in the cell, 10 cm", PUBLISHED_SUCCESS.get(name), in_cell)
                )
    print_rows(rows, as_json)


if __name__ == "__main__":
    tyro.cli(main)
