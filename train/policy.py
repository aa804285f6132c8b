"""How a trained agent acts outside training: in evaluation and in the exported file alike."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from nets.agent import Decision


def mean_action(decision: Decision, levels: Float[Array, "levels"]) -> Float[Array, "batch joints"]:
    """The mean move under each joint's distribution: smoother and finer than any one level."""
    return jnp.clip(jnp.sum(jax.nn.softmax(decision.logits) * levels, -1), -1.0, 1.0)


def has_arrived(decision: Decision) -> Bool[Array, "batch"]:
    if decision.arrival is None:
        return jnp.zeros(decision.logits.shape[0], bool)
    return decision.arrival > 0
