"""Perception's supervised loss."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from envs_mjx.arrays import Scalar, length
from nets.policy.perception import CELL, Perception
from train.perception.detection import located_in
from train.perception.examples import CENTRED, OFF_CENTRE, Example

PEAK_WIDTH = 0.25  # Of the proposer's label, in target sizes.
SMALLEST_ERROR = 0.02  # Below this, in target sizes, the loss levels off.


def perception_loss(
    perception: Perception, examples: Example, unit: float
) -> tuple[Scalar, dict[str, Scalar]]:
    """`unit` is the pixels in one of the labels' units."""
    labels, cross_entropy = examples.labels, optax.sigmoid_binary_cross_entropy
    logits = perception.proposer(examples.patch)
    cells = (np.arange(logits.shape[1]) - (logits.shape[1] - 1) / 2) * CELL / unit
    x, y = labels.centre.T[..., None, None]
    peak = jnp.exp(-((cells - x) ** 2 + (cells[:, None] - y) ** 2) / (2 * PEAK_WIDTH**2))
    proposal = cross_entropy(logits, labels.shown[:, None, None] * peak).mean()

    found, off = located_in(perception, examples.patch, examples.place), length(labels.centre)
    centred = jnp.clip((OFF_CENTRE - off) / (OFF_CENTRE - CENTRED), 0, 1)
    presence = cross_entropy(found.logit, labels.shown * centred).mean()
    counted = (labels.shown > 0.3) & (off < OFF_CENTRE)
    foot, centre = length(found.foot - labels.foot), length(found.centre - labels.centre)

    def mean(values: jax.Array) -> Scalar:
        return jnp.sum(counted * values) / (counted.sum() + 1e-6)

    # Under a root, the examples that no network could get right pull least.
    place = mean(5 * jnp.sqrt(foot + SMALLEST_ERROR) + 2 * jnp.sqrt(centre + SMALLEST_ERROR))
    expected = jnp.log(jax.lax.stop_gradient(foot) + SMALLEST_ERROR)
    error = mean(jnp.exp(jnp.minimum(expected - found.log_error, 3)) + found.log_error)
    metrics = {
        "proposal_loss": proposal,
        "presence_loss": presence,
        "foot_error_px": unit * mean(foot),
    }
    return proposal + 3 * presence + place + 0.2 * error, metrics
