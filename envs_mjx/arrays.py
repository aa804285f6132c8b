"""Array types, and the small vector operations that recur in the simulator."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Bool, Float

Tree = TypeVar("Tree")
Scalar = Float[Array, ""]
Flag = Bool[Array, "..."]
Vector = Float[Array, "3"]
Colour = Float[Array, "3"]
Joints = Float[Array, "joints"]
Plane = Float[Array, "height width"]
Image = Float[Array, "height width 3"]  # RGB from 0 to 1.
Channels = Float[Array, "3 height width"]  # The same. Whole rows vectorize; three colours do not.

_materializing = ContextVar("storing", default=True)


# Products are spelt as sums: GPUs round the inputs of a matrix product to 10 bits by default.
def dot(first: Array, second: Array) -> Array:
    products = first * second
    if jax.default_backend() == "cpu" or products.shape[-1] > 3:
        return jnp.sum(products, -1)
    # A GPU's compiler takes four times as long over a frame whose small sums are reductions.
    return reduce(jnp.add, (products[..., n] for n in range(products.shape[-1])))


def rotate(matrix: Float[Array, "... 3 3"], vector: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    return dot(matrix, vector[..., None, :])


def product(first: Float[Array, "3 3"], second: Float[Array, "3 3"]) -> Float[Array, "3 3"]:
    return rotate(first, second.T).T


def rotation(vector: Vector) -> Float[Array, "3 3"]:
    """Return the matrix of a rotation vector."""
    angle = length(vector)
    axis, cos = vector / angle, jnp.cos(angle)
    skew = jnp.cross(jnp.eye(3), axis)
    return cos * jnp.eye(3) + jnp.sin(angle) * skew + (1 - cos) * axis[:, None] * axis


def length(vector: Array) -> Array:
    """Return the norm, which is never quite zero, so that it is safe to divide by."""
    return jnp.sqrt(dot(vector, vector) + 1e-14)


def choose(flag: Array, if_set: Tree, otherwise: Tree) -> Tree:
    """`where` over two pytrees. The flag's axes are each leaf's first ones."""

    def where(first: Array, second: Array) -> Array:
        return jnp.where(jnp.expand_dims(flag, range(flag.ndim, first.ndim)), first, second)

    return jax.tree.map(where, if_set, otherwise)


@jax.custom_batching.custom_vmap
def any_in_batch(flag: Array) -> Array:
    """Return the flag, or under `vmap` whether any is set. A `cond` on it then stays a branch."""
    return flag


@any_in_batch.def_vmap
def _any_in_batch_rule(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return any_in_batch(flags.any(0) if batched[0] else flags), False


@contextmanager
def without_materializing() -> Iterator[None]:
    """Turn `materialize` off while a program is traced for another runtime than XLA."""
    token = _materializing.set(False)
    try:
        yield
    finally:
        _materializing.reset(token)


def materialize(values: Tree) -> Tree:
    """Return the same values, and make XLA on a CPU write them to memory once.

    Otherwise it recomputes them inside each consumer, one by one and up to 100 times slower. It
    cannot fuse across a call that it may not inline, whereas JAX 0.10 ignores
    `optimization_barrier`.
    """
    if not _materializing.get() or jax.default_backend() != "cpu":
        return values
    with set_xla_metadata(inlineable="false"):
        return _identity(values)


_identity = jax.jit(lambda values: values)


def stacked(arrays: Sequence[Array], axis: int) -> Array:
    """Like `jnp.stack`. A CPU copies finished arrays many times faster than it does in a fusion."""
    parts = materialize([jnp.expand_dims(each, axis) for each in arrays])
    return materialize(jnp.concatenate(parts, axis))


def unchecked_take(rows: Array, indices: Array) -> Array:
    """Return `rows[indices]`, for indices from 0 to the last. Checks would double its time."""
    return rows.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def frame_by_frame(function: Callable[[Any], Tree], batch: Any) -> Tree:
    """Map over a batch by `vmap`, or by a loop on a CPU, whose cache holds only one large frame."""
    if jax.default_backend() == "cpu":
        return jax.lax.map(function, batch)
    return jax.vmap(function)(batch)


def resized(images: Float[Array, "batch side side 3"], size: int) -> Array:
    """Resize square images by area averaging, as OpenCV's INTER_AREA does."""
    side = images.shape[1]
    if side == size:
        return images
    edges = np.clip(np.linspace(0, side, size + 1)[:, None] - np.arange(side), 0, 1)
    fractions = (np.diff(edges, axis=0) * size / side).astype(np.float32)
    planes = images.transpose(0, 3, 1, 2) @ fractions.T
    return (planes.transpose(0, 1, 3, 2) @ fractions.T).transpose(0, 3, 2, 1)
