"""SICGAN's losses: adversarial, cycle and identity, and a paired one where poses are known."""

import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.observe import Images
from train.settings import SicganSettings


class BothWays(struct.PyTreeNode):
    """For each domain, the generator that makes it or the discriminator that judges it."""

    real: nnx.Module
    plain: nnx.Module


class GeneratorLosses(struct.PyTreeNode):
    adversarial: Scalar
    cycle: Scalar
    identity: Scalar
    paired: Scalar


def generator_loss(
    settings: SicganSettings, make: BothWays, judge: BothWays, plain: Images, photos: Images
) -> tuple[Scalar, tuple[GeneratorLosses, Images, Images]]:
    """Also returns the translations, for the discriminators to train on."""
    fake_photos, same_photos = jnp.split(make.real(jnp.concatenate([plain, photos])), 2)
    fake_plain, same_plain, cycled_plain = jnp.split(
        make.plain(jnp.concatenate([photos, plain, fake_photos])), 3
    )
    losses = GeneratorLosses(
        adversarial=_squared(judge.real(fake_photos), 1) + _squared(judge.plain(fake_plain), 1),
        cycle=_absolute(cycled_plain, plain) + _absolute(make.real(fake_plain), photos),
        identity=_absolute(same_photos, photos) + _absolute(same_plain, plain),
        paired=_absolute(fake_photos, photos) + _absolute(fake_plain, plain),
    )
    total = (
        losses.adversarial
        + settings.cycle_weight * losses.cycle
        + settings.identity_weight * losses.identity
        + settings.paired_weight * losses.paired
    )
    return total, (losses, fake_photos, fake_plain)


def discriminator_loss(judge: nnx.Module, true: Images, fake: Images) -> Scalar:
    of_true, of_fake = jnp.split(judge(jnp.concatenate([true, fake])), 2)
    return (_squared(of_true, 1) + _squared(of_fake, 0)) / 2


def _squared(scores: Array, label: float) -> Scalar:
    return jnp.mean((scores - label) ** 2)


def _absolute(first: Images, second: Images) -> Scalar:
    return jnp.mean(jnp.abs(first - second))
