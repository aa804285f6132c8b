"""Which settings a sweep tries: a grid of them, or random draws."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from deploy.errors import Sim2RealError
from sim2real_jax.config.files import full_name, hints, typed
from sim2real_jax.config.presets import preset

# Training takes these as arguments. Any other setting may change a stage that comes before it.
OF_TRAINING = (
    *("task.", "randomization.", "tracking.", "agent.", "a2c."),
    *("steps", "image_size", "shadows", "evaluation_", "export"),
)
PRESET = "preset"
MOST_TRIALS = 1000
LOGARITHMIC_SPAN = 10

Values = dict[str, Any]


@dataclass(frozen=True)
class Between:
    """A range to draw from: on a logarithmic scale, if `high` is at least ten times `low`."""

    low: float
    high: float

    def draw(self, random: np.random.Generator) -> float:
        if 0 < LOGARITHMIC_SPAN * self.low <= self.high * (1 + 1e-9):
            return math.exp(random.uniform(math.log(self.low), math.log(self.high)))
        return random.uniform(self.low, self.high)


Options = dict[str, list[Any] | Between]


def parse(texts: Iterable[str]) -> list[tuple[str, list[Any] | Between]]:
    """Parse NAME=A,B,... or NAME=LOW..HIGH. Values are TOML, but words need no quotes."""
    parsed: list[tuple[str, list[Any] | Between]] = []
    for text in texts:
        name, _, listed = text.partition("=")
        items = re.sub(r"""[^\s,\[\]"']+|"[^"]*"|'[^']*'""", _as_toml, listed.replace("..", ","))
        try:
            values = tomllib.loads(f"values = [{items}]")["values"]
        except tomllib.TOMLDecodeError:
            values = []
        if not values or (".." in listed and (len(values) != 2 or "," in listed)):
            raise Sim2RealError(f"Cannot read --vary {text!r}. Give NAME=A,B or NAME=LOW..HIGH.")
        parsed.append((name, Between(*values) if ".." in listed else values))
    return parsed


def _as_toml(found: re.Match[str]) -> str:
    word = found[0]
    try:
        return word if word.isdigit() else repr(float(word))
    except ValueError:
        if word.lower() in ("true", "false"):
            return word.lower()
        return word if word[0] in "\"'" else f'"{word}"'


def checked(vary: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Options:
    """Return the options by full setting name, with each value converted to the setting's type."""
    options: Options = {}
    for given, values in vary.items() if isinstance(vary, Mapping) else vary:
        name = _varied_name(given)
        if name in options:
            raise Sim2RealError(f"{name} is varied twice. List all its values in one place.")
        if isinstance(values, Between):
            ends = [_typed(name, end) for end in (values.low, values.high)]
            if not np.issubdtype(np.array(ends).dtype, np.number) or not ends[0] < ends[1]:
                raise Sim2RealError(f"Give {name} a range from a lower number to a higher one.")
            options[name] = values
            continue
        listed = isinstance(values, Iterable) and not isinstance(values, str)
        options[name] = found = [_typed(name, each) for each in (values if listed else [values])]
        if not found or len(set(found)) < len(found):
            raise Sim2RealError(f"Give {name} one or more values, each once.")
    return options


def candidates(options: Options, samples: int, seeds: int, seed: int) -> list[Values]:
    """Return every combination of values, or `samples` random ones."""
    lists = {name: values for name, values in options.items() if isinstance(values, list)}
    has_ranges, grid = len(lists) < len(options), math.prod(map(len, lists.values()))
    if has_ranges and not samples:
        raise Sim2RealError("A range needs --samples, the number of draws. Or list its values.")
    count = samples if has_ranges else min(samples or grid, grid)
    if count * seeds > MOST_TRIALS:
        raise Sim2RealError(
            f"That makes {count * seeds:,} runs, and a sweep has at most {MOST_TRIALS:,}. "
            "Give fewer values, --seeds or --samples."
        )
    if not has_ranges and count == grid:
        return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]
    random, drawn = np.random.default_rng(seed), {}
    for _ in range(50 * count):  # Duplicates are drawn again.
        values = {name: _draw(name, each, random) for name, each in options.items()}
        drawn[tuple(values.values())] = values
        if len(drawn) == count:
            break
    return list(drawn.values())


def _draw(name: str, values: list[Any] | Between, random: np.random.Generator) -> Any:
    if isinstance(values, list):
        return values[random.integers(len(values))]
    number, hint = values.draw(random), hints()[name]
    return typed(name, round(number) if int in (hint, *get_args(hint)) else float(f"{number:.4g}"))


def _typed(name: str, value: Any) -> Any:
    if name != PRESET:
        return typed(name, value)
    preset(str(value))  # Refuses an unknown one.
    return str(value).lower()


def _varied_name(given: str) -> str:
    names = [name for name, hint in hints().items() if hint is not Any and name != "task.part"]
    try:  # A short name such as learning-rate means the agent's, if that has one.
        name = full_name(given, [each for each in names if each.startswith(OF_TRAINING)])
    except Sim2RealError:
        name = full_name(given, [*names, PRESET])
    if name == "seed":
        raise Sim2RealError("Give --seeds, the number of them. They count up from --seed.")
    if name == "policy":
        raise Sim2RealError("A preset chooses the policy. Give --vary preset=default,camera-only.")
    return name
