"""Which of a sweep's settings can share the stages before training, and copying those stages."""

from functools import reduce
from pathlib import Path

from sim2real_jax.config.files import changed
from sim2real_jax.config.presets import preset
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import first_difference
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.sweeps.search import OF_TRAINING, PRESET, Values

EXCEPT = ("task.kind", "tracking.target_pixels")  # These change the robot and the empty cell.
# Perception learns the same whatever these are.
OF_CONTROLLER = (
    *(f"a2c.{name}" for name in ("learning_rate", "schedule", "optimizer", "reward_scale")),
    *(f"a2c.{name}" for name in ("normalize_advantages", "sum_steps", "discount", "trace_decay")),
    *(f"a2c.{name}_weight" for name in ("policy", "value", "entropy")),
    *(f"task.{name}_reward" for name in ("progress", "precision", "tilt", "posture")),
    *("task.move_cost", "task.refusal_cost", "tracking.controller_width"),
)
OF_CALIBRATION = ("arm.", "camera.", "task.kind")


def split(values: Values) -> tuple[Values, Values]:
    """Return the values that the stages before training depend on, and the rest."""
    later = {n: each for n, each in values.items() if n.startswith(OF_TRAINING) and n not in EXCEPT}
    return {name: each for name, each in values.items() if name not in later}, later


def applied(settings: Settings, values: Values) -> Settings:
    """Like `changed`. A preset replaces all but the settings that the user gave."""
    if PRESET in values:
        given = {name: reduce(getattr, name.split("."), settings) for name in settings.given}
        settings = changed(preset(values[PRESET]), given)
    return changed(settings, {name: each for name, each in values.items() if name != PRESET})


def share_stages(earlier: list[tuple[RunFolder, Settings]], path: Path, settings: Settings) -> None:
    """Begin the folder with any calibration and translator of earlier runs that suit it too."""
    alike = [each for each in earlier if not first_difference(each[1], settings, OF_CALIBRATION)]
    if not alike or (path / "run.json").exists():
        return
    names = ("policy", *settings.of_translator)
    fitted = [
        run
        for run, theirs in alike
        if run.translator.exists() and not first_difference(theirs, settings, names)
    ]
    (fitted or [alike[0][0]])[0].copy_stages(path, translator=bool(fitted), later=False)
