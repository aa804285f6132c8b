"""The array shapes and the small vector sums that recur in the simulator."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Tree = TypeVar("Tree")
Scalar = Float[Array, ""]
Flag = Bool[Array, ""]
Vector = Float[Array, "3"]
Colour = Float[Array, "3"]
Joints = Float[Array, "joints"]
Plane = Float[Array, "height width"]
Image = Float[Array, "height width 3"]  # RGB from 0 to 1.


# Products are spelt as sums: GPUs round the inputs of a matrix product to 10 bits by default.
def dot(first: Array, second: Array) -> Array:
    return jnp.sum(first * second, -1)


def rotate(turn: Float[Array, "... 3 3"], vector: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    return dot(turn, vector[..., None, :])


def length(vector: Array) -> Array:
    """Never quite zero, so that it is safe to divide by."""
    return jnp.sqrt(dot(vector, vector) + 1e-14)


def choose(flag: Array, if_set: Tree, otherwise: Tree) -> Tree:
    """`where` over two pytrees. The flag's axes are each leaf's first ones."""

    def where(first: Array, second: Array) -> Array:
        return jnp.where(jnp.expand_dims(flag, range(flag.ndim, first.ndim)), first, second)

    return jax.tree.map(where, if_set, otherwise)
