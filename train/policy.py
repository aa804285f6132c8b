"""How a trained agent acts outside training: in evaluation and in the exported file alike."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from nets.agent import Decision

SETTLED = 0.15  # Share of the largest step below which a joint has all but stopped.


def mean_action(decision: Decision, levels: Float[Array, "levels"]) -> Float[Array, "batch joints"]:
    """The mean move under each joint's distribution: smoother and finer than any one level."""
    return jnp.clip(jnp.sum(jax.nn.softmax(decision.logits) * levels, -1), -1.0, 1.0)


def has_arrived(decision: Decision, action: Float[Array, "batch joints"]) -> Bool[Array, "batch"]:
    """The agent believes that it is near a target, and sees no way left to get nearer."""
    settled = jnp.max(jnp.abs(action), -1) < SETTLED
    return settled if decision.arrival is None else settled & (decision.arrival > 0)
