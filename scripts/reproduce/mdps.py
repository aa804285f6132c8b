"""The seven published decision processes on the IRB120, with our learner (thesis, chapter 4).

Published: table B.1 for torque control, and section 4.2.2 for M2 under position control. Those
agents had 20 to 70 million steps. `--paper-steps N` adds the published agent, for N steps.
"""

import tempfile
from dataclasses import replace

import tyro
from rows import AsJson, print_rows, row

import sim2real_jax as s2r

# Percent within 5 cm, and within 10 cm.
PUBLISHED = {
    ("m1", "torque"): (86.6, 99.4),
    ("m2", "torque"): (95.7, 100.0),
    ("m3", "torque"): (96.9, 99.7),
    ("m4", "torque"): (90.1, 99.8),
    ("m5", "torque"): (89.0, 99.6),
    ("m6", "torque"): (93.6, 99.6),
    ("m7", "torque"): (91.2, 99.9),
    ("m2", "position"): (99.6, 99.98),
}
MDPS = tuple(dict.fromkeys(name for name, _ in PUBLISHED))


def rows_of(title: str, settings: s2r.Settings, published: tuple[float, float]) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        scores = s2r.train(
            robot="irb120", out=folder, settings=replace(settings, export=False)
        ).evaluation
    name = f"{title}, {settings.task.control} control, {settings.steps:,} steps, within"
    return [
        row(f"{name} 5 cm", published[0], scores.within_5cm.success),
        row(f"{name} 10 cm", published[1], scores.within_10cm.success),
    ]


def main(
    mdps: tuple[str, ...] = MDPS,
    steps: int | None = None,
    paper_steps: int = 0,
    seed: int = 0,
    as_json: AsJson = False,
) -> None:
    rows = []
    for (name, control), published in PUBLISHED.items():
        if name in mdps:
            usual = s2r.preset(name)
            task = replace(usual.task, control=control)
            settings = replace(usual, task=task, steps=steps or usual.steps, seed=seed)
            rows += rows_of(name.upper(), settings, published)
    if paper_steps:
        settings = replace(s2r.preset("paper"), steps=paper_steps)
        rows += rows_of("M2, the published agent", settings, PUBLISHED["m2", "position"])
    print_rows(rows, as_json)


if __name__ == "__main__":
    tyro.cli(main)
