"""Changing settings by name, from a TOML file, a sweep or a script."""

import difflib
import numbers
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from deploy.errors import Sim2RealError, reading
from sim2real_jax.config.given import with_given
from sim2real_jax.config.presets import preset as named_preset
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import field_types, flatten

FLAG_SPELLINGS = {"task": "kind", "target_colour": "target_colours"}
TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
}
MAX_FILE_BYTES = 10**6


def load_settings(
    file: Path | str, *, preset: str | None = None, otherwise: Settings | None = None
) -> Settings:
    """Apply the file's values to `preset`, or else to the file's preset, or to `otherwise`."""
    file = Path(file)
    with reading(file, "It must be TOML in UTF-8, with lines such as steps = 100_000."):
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError("it is over 1 MB")
        pairs = list(flatten(tomllib.loads(file.read_text("utf-8-sig"))))
        if not pairs:
            raise ValueError("it has no settings")
    try:
        own = [str(value) for name, value in pairs if name.lower() == "preset"]
        name = preset or next(iter(own), None)
        base = named_preset(name) if name else otherwise or Settings()
        return changed(base, [pair for pair in pairs if pair[0].lower() != "preset"])
    except Sim2RealError as error:
        raise Sim2RealError(f"{file}: {error}") from None


def changed(settings: Settings, values: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Settings:
    """Return a copy with these values. A name may omit its groups if only one setting has it."""
    seen = set()
    for given, value in values.items() if isinstance(values, Mapping) else values:
        if (name := full_name(given, hints())) in seen:
            raise Sim2RealError(f"{name} is given twice. Remove one.")
        seen.add(name)
        settings = _replaced(settings, name.split("."), typed(name, value))
    return with_given(settings, seen)


def hints() -> dict[str, Any]:
    """Return each setting's type, by its full name."""
    return field_types(Settings)


def full_name(given: str, names: Iterable[str]) -> str:
    """Return the one of `names` that the user means, or raise an error with the nearest."""
    *groups, last = given.strip(" -").lower().replace("-", "_").split(".")
    wanted, names = ".".join([*groups, FLAG_SPELLINGS.get(last, last)]), list(names)
    if wanted in names:
        return wanted
    matches = [name for name in names if name.endswith(f".{wanted}")]
    if len(matches) > 1:
        raise Sim2RealError(f"{given} could be {' or '.join(matches)}. Write it in full.")
    if matches:
        return matches[0]
    # The right name in the wrong group is as likely as a typo.
    near = difflib.get_close_matches(last, {name.rpartition(".")[2] for name in names}, 1)
    likely = [name for name in names if name.rpartition(".")[2] in near] or names
    guess = difflib.get_close_matches(wanted, likely, 1, 0.0 if near else 0.6)
    advice = f"Did you mean {guess[0]}?" if guess else "`sim2real train --help-all` lists them."
    raise Sim2RealError(f"There is no setting {given!r}. {advice}")


def typed(name: str, value: Any) -> Any:
    """Convert the value to the type of the setting with this full name."""
    try:
        return _convert(hints()[name], value)
    except TypeError as wanted:
        raise Sim2RealError(f"{name} is {value!r}. Give {wanted}.") from None


def _convert(hint: Any, value: Any) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    optional = origin in (UnionType, Union)  # `Literal[...] | None` is of the second kind.
    if hint is Any or (optional and value is None):
        return value
    if optional:
        return _convert(parts[0], value)
    if origin is Literal:
        if str(value).lower() not in parts:
            raise TypeError(f"one of {', '.join(parts)}")
        return str(value).lower()
    if origin is tuple:
        listed = isinstance(value, list | tuple)
        if parts[-1] is ...:
            single = not listed or (get_origin(parts[0]) is tuple and _are_numbers(value))
            return tuple(_convert(parts[0], item) for item in ([value] if single else value))
        if not listed and len(parts) == 2:
            return (_convert(parts[0], value),) * 2  # A range of one value.
        if not listed or len(value) != len(parts):
            raise TypeError(f"a list of {len(parts)} numbers")
        return tuple(map(_convert, parts, value))
    if hint in (int, float) and _are_numbers([value]) and (hint is float or value % 1 == 0):
        return hint(value)
    if hint in (bool, str) and isinstance(value, hint):
        return value
    raise TypeError(TYPE_NAMES[hint])


def _are_numbers(values: Any) -> bool:
    kinds = [isinstance(each, numbers.Real) and not isinstance(each, bool) for each in values]
    return bool(kinds) and all(kinds)


def _replaced(group: Any, path: list[str], value: Any) -> Any:
    first, *rest = path
    new = _replaced(getattr(group, first), rest, value) if rest else value
    return replace(group, **{first: new})
