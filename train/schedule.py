"""The learning-rate schedule that both learners use."""

import jax.numpy as jnp
import optax


def falling_rate(peak: float, updates: int) -> optax.Schedule:
    """A short rise, a plateau, then a straight fall to zero over the last 60%."""
    return lambda count: (
        peak * jnp.clip(jnp.minimum((count + 1) / 20, (updates - count) / (0.6 * updates)), 0, 1)
    )
