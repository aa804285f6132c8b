"""The published randomization experiments on the IRB120, with our learner (thesis, chapter 5).

Every agent here has position control, where those of the thesis had torque control.
The zero-shot rows of table 5.11 come from a real robot; ours are from the simulated practice cell.
"""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import tyro
from rows import AsJson, print_rows, row
from zero_shot import zero_shot

import sim2real_jax as s2r

CAMERA = {"camera_turn": (-20.0, 20.0), "camera_rise": (-10.0, 10.0)}
COLOURS = {"target_colours": ("red", "blue", "yellow", "black", "white")}
SHAPES = {"target_shapes": ("cube", "capsule", "ellipsoid", "cylinder")}
SIZES = {"target_scale": (3 / 6, 8 / 6)}
GROUNDS, UNIFORM = ("#304d3b", "#800080", "blue", "black", "white"), ("uniform",)


@dataclass(frozen=True)
class Model:
    ranges: dict
    length: float = 1.0  # Of its training, in multiples of --steps.
    trained: float | None = None  # Published percent over the training range.
    # By the bench's group, in the order of its rows.
    benched: dict[str, tuple[float, ...]] = field(default_factory=dict)
    fixed: dict[str, tuple[dict, float]] = field(default_factory=dict)  # Held, beside its ranges.
    zero_shot: float | None = None


def noisy(deviation: int, trained: float, zero_shot: float) -> Model:
    length = 1 + deviation / 120
    return Model({"noise": (deviation / 255,) * 2}, length, trained, zero_shot=zero_shot)


# Tables 5.6 to 5.11 and section 5.3.3.4.
MODELS = {
    "baseline": Model(
        {},
        trained=99.8,
        benched={
            "target-colour": (100, 42.8, 25.0, 71.4, 72.5, 100, 100, 14.3),
            "shape": (100, 100, 100, 100),
            "size": (85.7, 98.9, 100, 100, 100, 100, 100, 100),
            "background-colour": (32.4, 64.6, 25.2, 88.0, 80.0, 56.5, 36.0, 36.1),
            "ground-colour": (2.5, 12.5, 97.5, 57.8, 56.2, 2.5, 0.0, 15.7),
        },
        zero_shot=15.8,
    ),
    "camera": Model(CAMERA, 1.5),
    "listed-colours": Model(
        COLOURS, benched={"target-colour": (99.2, 99.4, 98.8, 91.8, 99.6, 99.0, 99.2, 62.7)}
    ),
    "uniform-colour": Model(
        {"target_colours": UNIFORM},
        4,
        benched={"target-colour": (98.4, 98.7, 99.7, 94.3, 99.5, 99.1, 99.2, 99.3)},
    ),
    "shape": Model(SHAPES, benched={"shape": (99.9, 100, 100, 99.7)}),
    "size": Model(SIZES, benched={"size": (77.4, 97.7, 100, 99.8, 100, 100, 99.9, 99.7)}),
    "listed-backgrounds": Model(
        {"background_colours": GROUNDS},
        3,
        benched={"background-colour": (96.6, 96.7, 96.6, 97.2, 96.0, 48.0, 36.6, 0.0)},
    ),
    "uniform-background": Model(
        {"background_colours": UNIFORM},
        3,
        benched={"background-colour": (68.5, 78.7, 60.3, 76.4, 78.8, 41.7, 32.6, 68.7)},
    ),
    "listed-grounds": Model(
        {"ground_colours": GROUNDS},
        2,
        benched={"ground-colour": (100, 99.1, 99.8, 100, 100, 18.8, 10.4, 55.6)},
    ),
    "uniform-ground": Model(
        {"ground_colours": UNIFORM},
        4,
        benched={"ground-colour": (99.6, 99.8, 99.5, 47.4, 99.2, 98.8, 97.0, 99.1)},
    ),
    "camera-and-colour": Model(
        CAMERA | COLOURS,
        2,
        trained=90.0,
        fixed={
            "black": ({"target_colours": ("black",)}, 77.6),
            "light green": ({"target_colours": ("#00ff00",)}, 67.8),
        },
    ),
    "all-five": Model(CAMERA | COLOURS | SHAPES | SIZES | {"ground_colours": GROUNDS}, 3, 87.8),
    "noise-10": noisy(10, 99.6, 21.2),
    "noise-20": noisy(20, 100.0, 20.7),
    "noise-40": noisy(40, 100.0, 25.3),
    "noise-60": noisy(60, 99.1, 24.5),
    "noise-80": noisy(80, 99.9, 28.7),
    "noise-100": noisy(100, 99.8, 34.1),
    "noise-120": noisy(120, 98.9, 28.4),
}


def rows_of(name: str, run: Path, steps: int, episodes: int, seed: int) -> list[dict]:
    model = MODELS[name]
    ranges, steps = s2r.Randomization.none(**model.ranges), round(steps * model.length)
    changes = {"randomization": ranges, "export": model.zero_shot is not None}
    settings = replace(s2r.preset("m2"), steps=steps, seed=seed, **changes)
    result = s2r.train(robot="irb120", out=run, settings=settings)
    found = [("training range", model.trained, result.evaluation.reached_10cm)]
    for group, metrics in model.benched.items():
        benched = s2r.bench(run, groups=(group,), episodes=episodes).rows[1:]
        for each, published in zip(benched, metrics, strict=True):
            found.append((f"{group} {each.name}", published, each.reached_10cm))
    for title, (change, published) in model.fixed.items():
        scores = s2r.evaluate(run, episodes=episodes, randomization=replace(ranges, **change))
        found.append((title, published, scores.reached_10cm))
    if model.zero_shot is not None:
        fraction = zero_shot(result.policy, settings.task, episodes // 3)
        found.append(("zero-shot in the practice cell", model.zero_shot, fraction))
    return [row(f"{name}, {test}, position control, 10 cm", *pair) for test, *pair in found]


def main(
    models: tuple[str, ...] = tuple(MODELS),
    steps: int = 20_000,
    episodes: int = 120,
    seed: int = 0,
    as_json: AsJson = False,
) -> None:
    """`episodes` is for each changed scene. The training range always has 1,000."""
    with tempfile.TemporaryDirectory() as folder:
        each = [rows_of(name, Path(folder, name), steps, episodes, seed) for name in models]
    print_rows([one for rows in each for one in rows], as_json)


if __name__ == "__main__":
    tyro.cli(main)
