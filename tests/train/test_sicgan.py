import jax.numpy as jnp
import pytest

from train.settings import SicganSettings
from train.sicgan_loss import BothWays, discriminator_loss, generator_loss

PLAIN, PHOTOS = jnp.full((2, 4, 4, 3), 0.2), jnp.full((2, 4, 4, 3), 0.7)


def brightness(images):
    return images.mean((1, 2, 3))


def test_generator_losses_match_their_formulas():
    make = BothWays(real=lambda x: x + 0.4, plain=lambda x: x / 2)
    settings = SicganSettings(cycle_weight=10, identity_weight=0.1, paired_weight=3)
    total, (losses, *_) = generator_loss(
        settings, make, BothWays(brightness, brightness), PLAIN, PHOTOS
    )
    adversarial, cycle, identity, paired = 0.4**2 + 0.65**2, 0.1 + 0.05, 0.4 + 0.1, 0.1 + 0.15
    assert (losses.adversarial, losses.cycle) == pytest.approx((adversarial, cycle), abs=1e-5)
    assert (losses.identity, losses.paired) == pytest.approx((identity, paired), abs=1e-5)
    assert total == pytest.approx(adversarial + 10 * cycle + 0.1 * identity + 3 * paired, abs=1e-4)


def test_the_discriminator_loss_is_least_squares():
    assert discriminator_loss(brightness, PHOTOS, PLAIN) == pytest.approx(
        (0.3**2 + 0.2**2) / 2, abs=1e-6
    )
