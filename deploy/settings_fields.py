"""What every group of settings is declared with: bounds, and a record of the given arguments."""

from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any, TypeVar

Group = TypeVar("Group", bound=type)


@dataclass(frozen=True)
class Bounds:
    """The allowed range of a number, or of each number in a tuple, with both ends included."""

    low: float
    high: float


# Metadata for JSON files. An inline field's keys lie beside those of its parent.
INLINE, OMIT_IF_NONE = {"json": "inline"}, {"json": "omit if none"}

NON_NEGATIVE = Bounds(0, 10**6)  # For any number that states no bounds of its own.
SEED, IMAGE_SIZE, ENVIRONMENTS = Bounds(0, 2**31 - 1), Bounds(32, 256), Bounds(1, 65_536)
SMALL_COUNT, LARGE_COUNT = Bounds(1, 1000), Bounds(1, 10**7)

Fraction = Annotated[float, Bounds(0, 1)]
Steps = Annotated[int, Bounds(1, 10**10)]
SmallCount = Annotated[int, SMALL_COUNT]
LargeCount = Annotated[int, LARGE_COUNT]
Width = Annotated[int, Bounds(1, 4096)]
LEARNING_RATE = Bounds(1e-8, 1)
LearningRate = Annotated[float, LEARNING_RATE]

STATIC = {"static": True}  # Field metadata: a static field of the pytree, so a change recompiles.


def records_given(group: Group) -> Group:
    """Make a dataclass list in `given` the arguments that it and its nested groups were given.

    Use it on a group whose defaults depend on the policy, the device or the capture. The value
    alone cannot tell whether the user chose it, since it may equal the default.
    """
    own_fields = fields(group)  # type: ignore[arg-type]
    names = [each.name for each in own_fields if each.compare]
    nested = [each.name for each in own_fields if is_dataclass(each.default_factory)]
    construct = group.__init__  # type: ignore[misc]

    @wraps(construct)
    def __init__(self: Any, *values: Any, **named: Any) -> None:
        construct(self, *values, **named)
        given = {*names[: len(values)], *named}
        if given.issuperset(names):  # It is a copy: `replace`, tyro and JAX pass every field.
            given = set()
        given.update(_given(self))
        given.update(f"{part}.{name}" for part in nested for name in _given(getattr(self, part)))
        object.__setattr__(self, "given", tuple(sorted(given)))

    group.__init__ = __init__  # type: ignore[misc]
    return group


def _given(group: Any) -> tuple[str, ...]:
    return getattr(group, "given", ())
