"""The translator's training step, shared by SICGAN, the baselines, pretraining and distillation."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx, struct

from envs_mjx.arrays import Image, Scalar
from envs_mjx.keys import new_key
from envs_mjx.rendering.renderer import Images
from nets.gan.discriminator import PatchDiscriminator
from nets.gan.generator import Generator, new_generator
from train.devices import SPLIT, WHOLE, mean_over_devices, mesh_for, place, shard
from train.gan.discriminator_loss import Past, discriminator_loss
from train.gan.generator_loss import Batch, BothWays, Losses, generator_loss
from train.schedule import named_rate
from train.settings import SicganSettings

BRIEF_UPDATES = 400


class Networks(struct.PyTreeNode):
    generator_pair: BothWays
    discriminators: BothWays | None
    average: BothWays | None
    generator_optimizer: optax.OptState
    discriminator_optimizer: optax.OptState


class FitState(struct.PyTreeNode):
    """Everything that is needed to resume training."""

    networks: Networks
    past: BothWays | None

    @property
    def generators(self) -> BothWays:
        return self.networks.average or self.networks.generator_pair


def one_way(settings: SicganSettings) -> SicganSettings:
    """Return settings for the paired loss alone, which needs no discriminator."""
    return replace(
        settings,
        adversarial_weight=0.0,
        cycle_weight=0.0,
        identity_weight=0.0,
        paired_weight=1.0,
        average_decay=0.0,
    )


def pretraining(settings: SicganSettings) -> SicganSettings:
    first = settings.pretraining
    return replace(
        one_way(settings),
        updates=first.updates,
        batch=first.batch,
        learning_rate=first.learning_rate,
        schedule="cosine-cycles",
        betas=(0.9, 0.99),
        weight_decay=0.05,
    )


class Fit:
    """Builds a translator's state, and compiles its `update` for the devices."""

    def __init__(self, settings: SicganSettings, *, both_ways: bool = True) -> None:
        self.settings, self._both_ways = settings, both_ways
        rate = partial(named_rate, settings.schedule, updates=settings.updates)
        self._adamw = optax.adamw(  # For the generators.
            rate(settings.learning_rate), *settings.betas, weight_decay=settings.weight_decay
        )
        self._adam = optax.adam(rate(settings.discriminator_rate), *settings.discriminator_betas)
        # A backdrop is a picture, which 8 bits of precision would spoil.
        benefits = jax.default_backend() == "gpu" and not settings.generator.backdrop
        use_bfloat16 = settings.precision == "bfloat16" or (
            settings.precision == "auto" and benefits
        )
        self._dtype = jnp.bfloat16 if use_bfloat16 else jnp.float32
        self._mesh, layout = mesh_for(settings.batch), FitState(WHOLE, SPLIT)  # type: ignore[arg-type]
        compiled = partial(shard, fast_compile=settings.updates <= BRIEF_UPDATES)
        self.update = compiled(self._update, self._mesh, (layout, SPLIT), (layout, WHOLE))
        self._begin = shard(self._start, self._mesh, WHOLE, WHOLE, unoptimized=True)

    def start(
        self, simulated: Image, real: np.ndarray, seed: int, first: Generator | None = None
    ) -> FitState:
        """`simulated` and `real` are the empty scenes. Both generators start as `first`, if any."""
        return self.placed(self._begin(*place((simulated, real, seed, first), self._mesh, WHOLE)))

    def placed(self, state: FitState) -> FitState:
        return FitState(
            place(state.networks, self._mesh, WHOLE), place(state.past, self._mesh, SPLIT)
        )

    def _start(self, simulated: Image, real: Image, seed: int, first: Generator | None) -> FitState:
        settings, rngs = self.settings, nnx.Rngs(new_key(seed))

        def generator(source: Image, target: Image) -> Generator:
            return first or new_generator(settings.generator, source, target, rngs=rngs)

        generator_pair = BothWays(
            generator(simulated, real), generator(real, simulated) if self._both_ways else None
        )
        discriminators = past = None
        if settings.adversarial_weight:
            pair = [PatchDiscriminator(settings.discriminator, rngs=rngs) for _ in range(2)]
            discriminators, blank = BothWays(*pair), Past.empty(settings, pair[0], len(simulated))
            past = BothWays(blank, blank)
        states = self._adamw.init(generator_pair), self._adam.init(discriminators)
        average = generator_pair if settings.average_decay else None
        return FitState(Networks(generator_pair, discriminators, average, *states), past)

    def _update(self, state: FitState, batch: Batch) -> tuple[FitState, Losses]:
        """Step generators (`g_`) and discriminators (`d_`) together, from the same weights."""
        old = state.networks
        discriminators = jax.tree.map(lambda leaf: leaf, old.discriminators)  # A copy to refresh.
        if discriminators is not None:
            discriminators.real.refresh()
            discriminators.simulated.refresh()
        g_grads, (g_losses, fakes) = jax.grad(self._generator_loss, has_aux=True)(
            old.generator_pair, discriminators, state.past, batch
        )
        d_grads, (d_losses, past) = jax.grad(self._discriminator_loss, has_aux=True)(
            discriminators, state.past, batch, fakes
        )
        g_grads, d_grads, losses = mean_over_devices((g_grads, d_grads, g_losses | d_losses))
        g_steps, g_state = self._adamw.update(g_grads, old.generator_optimizer, old.generator_pair)
        d_steps, d_state = self._adam.update(d_grads, old.discriminator_optimizer)
        generators = optax.apply_updates(old.generator_pair, g_steps)
        discriminators = optax.apply_updates(discriminators, d_steps)
        fraction = 1 - self.settings.average_decay
        average = old.average and optax.incremental_update(generators, old.average, fraction)
        return FitState(
            Networks(generators, discriminators, average, g_state, d_state), past
        ), losses

    def _generator_loss(
        self, generators: BothWays, discriminators: BothWays | None, past: Any, batch: Batch
    ) -> tuple[Scalar, tuple[Losses, BothWays]]:
        generators, discriminators = self._cast((generators, discriminators))

        def cast_call(generator: Generator, images: Images) -> Images:
            return generator(images.astype(self._dtype)).astype(jnp.float32)

        generators = BothWays(
            partial(cast_call, generators.real),
            generators.simulated and partial(cast_call, generators.simulated),
        )
        if discriminators is not None and past is not None:
            discriminators = BothWays(
                partial(discriminators.real, earlier=past.real.fake),
                partial(discriminators.simulated, earlier=past.simulated.fake),
            )
        return generator_loss(self.settings, generators, discriminators, batch)

    def _discriminator_loss(
        self, discriminators: BothWays | None, past: BothWays | None, batch: Batch, fakes: BothWays
    ) -> tuple[Scalar, tuple[Losses, BothWays | None]]:
        if discriminators is None or past is None:
            return jnp.zeros(()), ({}, None)
        cast = self._cast(discriminators)
        loss = partial(discriminator_loss, self.settings.penalty_weight)
        photos, simulated, draws = map(jnp.asarray, (batch.photos, batch.simulated, batch.draws))
        of_real, real = loss(cast.real, past.real, photos, fakes.real, draws[:, 0])
        of_simulated, back = loss(
            cast.simulated, past.simulated, simulated, fakes.simulated, draws[:, 1]
        )
        total = of_real + of_simulated
        return total, ({"discriminator": total}, BothWays(real, back))

    def _cast(self, networks: Any) -> Any:
        """Cast for the forward pass. The weights and their gradients stay in float32."""
        return jax.tree.map(lambda leaf: leaf.astype(self._dtype), networks)


translate = jax.jit(lambda generator, images: generator(images))
