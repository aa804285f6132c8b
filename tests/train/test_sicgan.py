from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sim2real_jax as s2r
from train.gan.batches import inpainting
from train.gan.discriminator_loss import Past, Pool, discriminator_loss
from train.gan.generator_loss import Batch, BothWays, generator_loss
from train.gan.update import Fit
from train.schedule import named_rate
from train.settings import SicganSettings

pytestmark = pytest.mark.unoptimized

SIMULATED, PHOTOS = jnp.full((2, 4, 4, 3), 0.2), jnp.full((2, 4, 4, 3), 0.7)
DRAWS = np.full((2, 2, 3), 0.3, np.float32)
GENERATORS = BothWays(real=lambda x: x + 0.4, simulated=lambda x: x / 2)


class Brightness:
    """A discriminator whose one score is an image's mean."""

    def body(self, images):
        return images

    def score(self, maps, earlier):
        return maps.mean((1, 2, 3))[:, None, None]

    def __call__(self, images, earlier=None):
        return self.score(images, earlier)


def test_generator_losses_match_their_formulas():
    settings = SicganSettings(cycle_weight=10, identity_weight=0.1, paired_weight=3)
    discriminators = BothWays(Brightness(), Brightness())
    total, (losses, _) = generator_loss(
        settings, GENERATORS, discriminators, Batch(SIMULATED, PHOTOS, DRAWS)
    )
    adversarial, paired = 0.4**2 + 0.65**2, 0.1 + 0.15 + 30 * 0.15**2
    # From -1 to 1, the frames are -0.6 and 0.4, their cycles -0.4 and 0.5, and their
    # identities -0.8 and 1.2.
    cycle, identity = 0.2 + 0.1, 0.2 + 0.8
    expected = {"adversarial": adversarial, "cycle": cycle, "identity": identity, "paired": paired}
    assert losses == pytest.approx(expected, abs=1e-5)
    assert total == pytest.approx(adversarial + 10 * cycle + 0.1 * identity + 3 * paired, abs=1e-4)


def test_vanilla_cyclegan_has_only_the_adversarial_and_cycle_losses():
    discriminators, settings = BothWays(Brightness(), Brightness()), s2r.preset("cyclegan").sicgan
    total, _ = generator_loss(settings, GENERATORS, discriminators, Batch(SIMULATED, PHOTOS, DRAWS))
    assert total == pytest.approx(0.4**2 + 0.65**2 + 10 * 0.3, abs=1e-5)


@pytest.mark.parametrize("penalty", [0, 5])
def test_the_discriminator_loss_is_least_squares_and_the_squared_slope(penalty):
    past = Past(None, None, None)
    loss, _ = discriminator_loss(penalty, Brightness(), past, PHOTOS, SIMULATED, DRAWS[:, 0])
    slope = 1 / 96  # Of the score, for each of the 48 values of an image from -1 to 1.
    assert loss == pytest.approx((0.3**2 + 0.2**2) / 2 + penalty * 48 * slope**2, abs=1e-6)


def test_the_pool_fills_and_then_swaps_on_half_the_coins():
    pool, shown = Pool(jnp.zeros((1, 2, 1, 1, 3)), jnp.zeros(1, int)), []
    for value, coin, pick in [
        (1, 0.1, 0.9),
        (2, 0.1, 0.1),
        (3, 0.9, 0.1),
        (4, 0.1, 0.9),
        (5, 0.1, 0.9),
    ]:
        image, pool = pool.swap(jnp.full((1, 1, 1, 3), 1.0 * value), *jnp.array([[coin], [pick]]))
        shown.append(int(image.max()))
    assert shown == [1, 2, 3, 2, 4]


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("constant", [1, 1, 1, 1]),
        ("second-half", [1, 1, 1, 0.2]),
        ("cosine-cycles", [1, 0.5, 1, 0.5]),
    ],
)
def test_the_published_schedules(name, rates):
    rate = named_rate(name, 1.0, 100)
    assert [rate(count) for count in (0, 10, 40, 90)] == pytest.approx(rates, abs=1e-4)


def test_inpainting_blanks_two_fifths_of_the_squares_and_nothing_else():
    grey = np.full((64, 32, 32, 3), 0.5, np.float32)
    batch = inpainting(lambda _: Batch(grey, grey, DRAWS), 0)(0)
    kept = (batch.simulated == batch.photos).all(-1).reshape(64, 8, 4, 8, 4).all((2, 4))
    blank = (batch.simulated == 0).all(-1).reshape(64, 8, 4, 8, 4).all((2, 4))
    assert np.all(kept | blank) and blank.mean() == pytest.approx(0.4, abs=0.03)


def tiny(name, **changes):
    sicgan = s2r.preset(name).sicgan
    generator = replace(sicgan.generator, widths=(4,), blocks=1)
    discriminator = replace(sicgan.discriminator, widths=(4, 4))
    changes = {"learning_rate": 1e-2, "updates": 60} | changes
    return replace(sicgan, generator=generator, discriminator=discriminator, **changes)


def fitted(settings, updates):
    random = np.random.default_rng(0)
    simulated, photos = np.float32(
        random.normal([[[[[0.2]]]], [[[[0.8]]]]], 0.02, (2, 2, 16, 16, 3))
    )
    fit = Fit(settings)
    states, curve = [fit.start(simulated[0], photos[0], 0)], []
    for _ in range(updates):
        state, losses = fit.update(states[-1], Batch(simulated, photos, DRAWS))
        states.append(state)
        curve.append(jax.tree.map(float, losses))
    return states, curve


def test_cyclegan_lowers_its_losses_and_bfloat16_follows_it():
    _, exact = fitted(tiny("cyclegan-small"), 40)
    states, halved = fitted(tiny("cyclegan-small", precision="bfloat16"), 40)
    assert halved[0] == pytest.approx(exact[0], rel=0.03) and halved[0] != exact[0]
    assert max(exact[-1]["cycle"], halved[-1]["cycle"]) < exact[0]["cycle"] / 2
    assert {leaf.dtype.name for leaf in jax.tree.leaves(states[-1].generators)} == {"float32"}


@pytest.mark.slow
def test_uvcgan_lowers_its_losses_and_keeps_the_moving_average():
    states, curve = fitted(tiny("uvcgan-small", average_decay=0.75), 40)
    assert curve[-1]["cycle"] < curve[0]["cycle"] / 2
    average, *later = (
        np.asarray(state.networks.generators.real.last.bias[...]) for state in states
    )
    for weights in later:
        average = 0.75 * average + 0.25 * weights
    np.testing.assert_allclose(states[-1].generators.real.last.bias[...], average, atol=1e-6)
    assert np.all(states[-1].past.real.fake.filled == 1)
