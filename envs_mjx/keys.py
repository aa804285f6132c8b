"""Random keys that compile quickly.

Each draw from JAX's Threefry takes a CPU over a second to compile, and its Philox fails inside
`shard_map` on JAX 0.10. These hash a key and a counter with a few plain integer operations.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array

SEEDING, SPLITTING, FOLDING, DRAWING = range(4)  # Each use of a key has a stream of its own.
ROUND_OFFSETS = np.array([0x243F6A88, 0x85A308D3, 0x13198A2E], np.uint32)  # Digits of pi.


def _stirred(word: Array) -> Array:
    """With MurmurHash3's constants, each bit of a word flips half of the result's."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        word = (word ^ word >> shift) * np.uint32(factor)
    return word ^ word >> 16


def _hashed(key: Array, counts: Array, use: int) -> tuple[Array, Array]:
    """A Feistel network, so that for any count no two keys give the same two words."""
    left, right = key[0] ^ use, key[1] + _stirred(counts.astype(jnp.uint32))
    for offset in ROUND_OFFSETS:
        left, right = right, left ^ _stirred(right + offset)
    return left, right


def _child(key: Array, counts: Array, use: int) -> Array:
    return jnp.stack(_hashed(key, counts, use), -1)


def _counts(shape: tuple[int, ...]) -> Array:
    return jnp.arange(math.prod(shape)).reshape(shape)


def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    high, low = (word.astype(f"uint{width}") for word in _hashed(key, _counts(shape), DRAWING))
    return high << 32 | low if width == 64 else low


GENERATOR = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _child(jnp.zeros(2, jnp.uint32), seed, SEEDING),
    split=lambda key, shape: _child(key, _counts(shape), SPLITTING),
    fold_in=lambda key, number: _child(key, jnp.asarray(number), FOLDING),
    random_bits=_bits,
    name="stirred",
    tag="stirred",
)

new_key = partial(jax.random.key, impl=GENERATOR)
as_key = partial(jax.random.wrap_key_data, impl=GENERATOR)  # From two 32-bit words.
