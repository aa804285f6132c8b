"""The generators' losses: adversarial, cycle and identity, and a paired one for known poses."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.rendering.renderer import Images
from train.settings import SicganSettings

Losses = dict[str, Scalar]

# A simulated frame is mostly flat, so under L1 alone real-to-sim drops fingers and targets.
L2_WEIGHT = 30.0
SPAN = 2.0  # The published weights are for images from -1 to 1, and ours run from 0 to 1.


class BothWays(struct.PyTreeNode):
    """One value for each domain: the generator that outputs it, its discriminator, or images."""

    real: Any
    simulated: Any


class Batch(struct.PyTreeNode):
    simulated: Images | np.ndarray
    photos: Images | np.ndarray
    draws: Array | np.ndarray  # Uniform numbers: for each image, three for each discriminator.


def generator_loss(
    settings: SicganSettings, generators: BothWays, discriminators: BothWays | None, batch: Batch
) -> tuple[Scalar, tuple[Losses, BothWays]]:
    """Return the total, each loss, and the translations. Losses of zero weight are skipped.

    With no `generators.simulated`, there is only the other generator's paired loss.
    """
    simulated, photos = batch.simulated, batch.photos
    same, cycles = settings.identity_weight > 0, settings.cycle_weight > 0
    real = _batched_call(generators.real, fake=simulated, same=photos if same else None)
    if generators.simulated is None:
        paired = _l1(real["fake"], photos)
        return settings.paired_weight * paired, ({"paired": paired}, BothWays(real["fake"], None))
    back = _batched_call(
        generators.simulated,
        fake=photos,
        same=simulated if same else None,
        cycled=real["fake"] if cycles else None,
    )

    losses = {}
    if discriminators is not None:
        scores = discriminators.real(real["fake"]), discriminators.simulated(back["fake"])
        losses["adversarial"] = least_squares(scores[0], 1) + least_squares(scores[1], 1)
    if cycles:
        cycled = _batched_call(generators.real, cycled=back["fake"])["cycled"]
        losses["cycle"] = SPAN * (_l1(back["cycled"], simulated) + _l1(cycled, photos))
    if same:
        losses["identity"] = SPAN * (_l1(real["same"], photos) + _l1(back["same"], simulated))
    if settings.paired_weight:
        both = _l1(real["fake"], photos) + _l1(back["fake"], simulated)
        losses["paired"] = both + L2_WEIGHT * jnp.mean((back["fake"] - simulated) ** 2)
    total = sum(getattr(settings, f"{name}_weight") * loss for name, loss in losses.items())
    return jnp.asarray(total), (losses, BothWays(real["fake"], back["fake"]))


def least_squares(scores: Array, label: float) -> Scalar:
    return jnp.mean((scores - label) ** 2)


def _l1(first: Array, second: Array | np.ndarray) -> Scalar:
    return jnp.mean(jnp.abs(first - second))


def _batched_call(generator: Callable[[Images], Images], **inputs: Any) -> dict[str, Images]:
    """Run several batches in one pass, which compiles and runs faster than a pass for each."""
    given = {name: images for name, images in inputs.items() if images is not None}
    outputs = generator(jnp.concatenate(list(given.values())))
    return dict(zip(given, jnp.split(outputs, len(given)), strict=True))
