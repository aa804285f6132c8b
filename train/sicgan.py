"""Fitting SICGAN to the photos of a cell."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
import optax
from flax import nnx, struct

from envs_mjx.arrays import Image, Scalar
from envs_mjx.observe import Images
from nets.discriminator import PatchDiscriminator
from nets.generator import Generator
from train.devices import SPLIT, WHOLE, mean_over_devices, mesh_for, place, spread
from train.pairs import Pairs
from train.schedule import falling_rate
from train.settings import SicganSettings
from train.sicgan_loss import BothWays, GeneratorLosses, discriminator_loss, generator_loss


class Sicgan(struct.PyTreeNode):
    make: BothWays
    judge: BothWays


def fit_sicgan(
    settings: SicganSettings, pairs: Pairs, backdrop: Image, rows: np.ndarray, seed: int
) -> Iterator[tuple[BothWays, GeneratorLosses]]:
    """Train on these rows of the pairs, and yield the generators after each update."""
    for_make = optax.adam(falling_rate(settings.learning_rate, settings.updates), b2=0.99)
    for_judge = optax.adam(falling_rate(settings.discriminator_rate, settings.updates), b1=0.5)

    @jax.jit
    def start(plain: Image, real: Image) -> tuple[Sicgan, Sicgan]:
        rngs = nnx.Rngs(jax.random.key(seed, impl="unsafe_rbg"))
        generator = partial(Generator, settings.generator, rngs=rngs)
        make = BothWays(real=generator(plain, real), plain=generator(real, plain))
        judge = BothWays(*(PatchDiscriminator(settings.discriminator, rngs=rngs) for _ in range(2)))
        return Sicgan(make, judge), Sicgan(for_make.init(make), for_judge.init(judge))

    def update(
        networks: Sicgan, states: Sicgan, plain: Images, photos: Images
    ) -> tuple[Sicgan, Sicgan, GeneratorLosses]:
        make_gradients, (losses, fake_photos, fake_plain) = jax.grad(
            partial(generator_loss, settings), has_aux=True
        )(networks.make, networks.judge, plain, photos)

        def judge_loss(judge: BothWays) -> Scalar:
            of_real = discriminator_loss(judge.real, photos, fake_photos)
            return of_real + discriminator_loss(judge.plain, plain, fake_plain)

        gradients = Sicgan(make_gradients, jax.grad(judge_loss)(networks.judge))
        gradients, losses = mean_over_devices((gradients, losses))
        make_changes, make_state = for_make.update(gradients.make, states.make)
        judge_changes, judge_state = for_judge.update(gradients.judge, states.judge)
        networks = optax.apply_updates(networks, Sicgan(make_changes, judge_changes))
        return networks, Sicgan(make_state, judge_state), losses

    mesh = mesh_for(settings.batch)
    networks, states = place(start(backdrop, pairs.empty_cell), mesh, WHOLE)
    step = spread(update, mesh, (WHOLE, WHOLE, SPLIT, SPLIT), WHOLE)
    for batch in np.random.default_rng(seed).choice(rows, (settings.updates, settings.batch)):
        networks, states, losses = step(networks, states, pairs.plain[batch], pairs.photos[batch])
        yield networks.make, losses
