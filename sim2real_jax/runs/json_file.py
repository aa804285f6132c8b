"""A JSON file that holds one dataclass."""

import json
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from deploy.errors import Fields, reading
from deploy.files import write_whole
from deploy.settings_fields import INLINE, OMIT_IF_NONE
from sim2real_jax.config.schema import Settings, stored_settings
from sim2real_jax.config.serialization import to_json

Record = TypeVar("Record")
Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class JsonFile(Generic[Record]):
    path: Path
    kind: type[Record]

    def exists(self) -> bool:
        return self.path.exists()

    def read(self) -> Record:
        return self.parse(partial(decode, self.kind))

    def read_if_present(self) -> Record | None:
        return self.read() if self.exists() else None

    def settings(self) -> Settings:
        """Return only the settings that the stage ran with."""
        return self.parse(lambda values: stored_settings(values["settings"]))

    def parse(self, parser: Callable[[Fields], Parsed]) -> Parsed:
        """Apply a parser to the file's JSON. A missing or bad value is reported with the file."""
        with reading(self.path, "Run `sim2real transfer` or `sim2real train` to make a whole run."):
            return parser(json.loads(self.path.read_bytes(), object_hook=Fields))

    def write(self, record: Record) -> None:
        write_whole(self.path, json.dumps(encode(record), indent=2).encode())


def encode(value: Any) -> Any:
    """Return a record as plain JSON values."""
    if isinstance(value, Settings):
        return to_json(value)
    if isinstance(value, list):
        return list(map(encode, value))
    if not is_dataclass(value):
        return value.tolist() if isinstance(value, np.ndarray) else value
    values = {}
    for field in fields(value):
        encoded = encode(getattr(value, field.name))
        if field.metadata == INLINE:
            values.update(encoded)
        elif encoded is not None or field.metadata != OMIT_IF_NONE:
            values[field.name] = encoded
    return values


def decode(kind: Any, value: Any) -> Any:
    """Build a value of this type from plain JSON values: the reverse of `encode`."""
    if NoneType in get_args(kind):
        return None if value is None else decode(get_args(kind)[0], value)
    if kind is Settings:
        return stored_settings(value)
    if hasattr(kind, "from_json"):
        return kind.from_json(value)
    if is_dataclass(kind):
        return _decode_fields(kind, value)
    if get_origin(kind) is list:
        return [decode(get_args(kind)[0], item) for item in value]
    if get_origin(kind) is tuple:
        return tuple(value)
    return np.array(value) if kind is np.ndarray else value


def _decode_fields(kind: Any, values: dict[str, Any]) -> Any:
    """A file from an older release may lack a field that has a default or that can be None."""
    hints, decoded = get_type_hints(kind), {}
    for field in fields(kind):
        name, hint = field.name, hints[field.name]
        if field.metadata == INLINE:
            decoded[name] = decode(hint, Fields({k: values[k] for k in values if k not in hints}))
        elif name in values or field.default is field.default_factory is MISSING:
            absent = name not in values and NoneType in get_args(hint)
            decoded[name] = None if absent else decode(hint, values[name])
    return kind(**decoded)
