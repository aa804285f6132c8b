"""The one update of a translator. SICGAN, its baselines, pretraining and distillation set it up."""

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
from envs_mjx.observe import Images
from nets.discriminator import PatchDiscriminator
from nets.generator import Generator, new_generator
from train.devices import SPLIT, WHOLE, mean_over_devices, mesh_for, place, spread
from train.discriminator_loss import Past, discriminator_loss
from train.schedule import named_rate
from train.settings import SicganSettings
from train.sicgan_loss import Batch, BothWays, Losses, generator_loss

BRIEF_UPDATES = 400


class Networks(struct.PyTreeNode):
    make: BothWays
    judge: BothWays | None
    average: BothWays | None
    for_make: optax.OptState
    for_judge: optax.OptState


class FitState(struct.PyTreeNode):
    """All that is needed to carry on."""

    networks: Networks
    past: BothWays | None

    @property
    def generators(self) -> BothWays:
        return self.networks.average or self.networks.make


def one_way(settings: SicganSettings) -> SicganSettings:
    """The paired loss alone, for which no second generator and no discriminator is made."""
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
    def __init__(self, settings: SicganSettings, *, both_ways: bool = True) -> None:
        self.settings, self._both_ways = settings, both_ways
        rate = partial(named_rate, settings.schedule, updates=settings.updates)
        self._for_make = optax.adamw(
            rate(settings.learning_rate), *settings.betas, weight_decay=settings.weight_decay
        )
        self._for_judge = optax.adam(
            rate(settings.discriminator_rate), *settings.discriminator_betas
        )
        # A backdrop is a picture, which 8 bits of precision would spoil.
        gains = jax.default_backend() == "gpu" and not settings.generator.backdrop
        halved = settings.precision == "bfloat16" or (settings.precision == "auto" and gains)
        self._dtype = jnp.bfloat16 if halved else jnp.float32
        self._mesh, layout = mesh_for(settings.batch), FitState(WHOLE, SPLIT)  # type: ignore[arg-type]
        compiled = partial(spread, brief=settings.updates <= BRIEF_UPDATES)
        self.update = compiled(self._update, self._mesh, (layout, SPLIT), (layout, WHOLE))
        self.losses = compiled(self._losses, self._mesh, (layout, SPLIT), WHOLE)
        self._begin = spread(self._start, self._mesh, WHOLE, WHOLE, rare=True)

    def start(
        self, plain: Image, real: np.ndarray, seed: int, first: Generator | None = None
    ) -> FitState:
        """`plain` and `real` are each domain's empty scene. Both generators start as `first`."""
        return self.placed(self._begin(*place((plain, real, seed, first), self._mesh, WHOLE)))

    def placed(self, state: FitState) -> FitState:
        return FitState(
            place(state.networks, self._mesh, WHOLE), place(state.past, self._mesh, SPLIT)
        )

    def _start(self, plain: Image, real: Image, seed: int, first: Generator | None) -> FitState:
        settings, rngs = self.settings, nnx.Rngs(new_key(seed))

        def generator(source: Image, target: Image) -> Generator:
            return first or new_generator(settings.generator, source, target, rngs=rngs)

        make = BothWays(generator(plain, real), generator(real, plain) if self._both_ways else None)
        judge = past = None
        if settings.adversarial_weight:
            pair = [PatchDiscriminator(settings.discriminator, rngs=rngs) for _ in range(2)]
            judge, blank = BothWays(*pair), Past.empty(settings, pair[0], len(plain))
            past = BothWays(blank, blank)
        states = self._for_make.init(make), self._for_judge.init(judge)
        return FitState(
            Networks(make, judge, make if settings.average_decay else None, *states), past
        )

    def _update(self, state: FitState, batch: Batch) -> tuple[FitState, Losses]:
        old = state.networks
        judge = jax.tree.map(lambda leaf: leaf, old.judge)  # A copy, to change in place.
        if judge is not None:
            judge.real.refresh()
            judge.plain.refresh()
        of_make, (losses, fakes) = jax.grad(self._make_loss, has_aux=True)(
            old.make, judge, state.past, batch
        )
        of_judge, (judged, past) = jax.grad(self._judge_loss, has_aux=True)(
            judge, state.past, batch, fakes
        )
        of_make, of_judge, losses = mean_over_devices((of_make, of_judge, losses | judged))
        make_changes, for_make = self._for_make.update(of_make, old.for_make, old.make)
        judge_changes, for_judge = self._for_judge.update(of_judge, old.for_judge)
        make, judge = optax.apply_updates((old.make, judge), (make_changes, judge_changes))
        share = 1 - self.settings.average_decay
        average = old.average and optax.incremental_update(make, old.average, share)
        return FitState(Networks(make, judge, average, for_make, for_judge), past), losses

    def _losses(self, state: FitState, batch: Batch) -> Losses:
        judge = state.networks.judge
        _, (losses, fakes) = self._make_loss(state.networks.make, judge, state.past, batch)
        return mean_over_devices(losses | self._judge_loss(judge, state.past, batch, fakes)[1][0])

    def _make_loss(
        self, make: BothWays, judge: BothWays | None, past: BothWays | None, batch: Batch
    ) -> tuple[Scalar, tuple[Losses, BothWays]]:
        make, judge = self._cast((make, judge))

        def cast_call(generator: Generator, images: Images) -> Images:
            return generator(images.astype(self._dtype)).astype(jnp.float32)

        make = BothWays(
            partial(cast_call, make.real), make.plain and partial(cast_call, make.plain)
        )
        if judge is not None and past is not None:
            judge = BothWays(
                partial(judge.real, earlier=past.real.fake),
                partial(judge.plain, earlier=past.plain.fake),
            )
        return generator_loss(self.settings, make, judge, batch)

    def _judge_loss(
        self, judge: BothWays | None, past: BothWays | None, batch: Batch, fakes: BothWays
    ) -> tuple[Scalar, tuple[Losses, BothWays | None]]:
        if judge is None or past is None:
            return jnp.zeros(()), ({}, None)
        cast, loss = self._cast(judge), partial(discriminator_loss, self.settings.penalty_weight)
        photos, plain, draws = map(jnp.asarray, (batch.photos, batch.plain, batch.draws))
        of_real, real = loss(cast.real, past.real, photos, fakes.real, draws[:, 0])
        of_plain, back = loss(cast.plain, past.plain, plain, fakes.plain, draws[:, 1])
        return of_real + of_plain, ({"discriminator": of_real + of_plain}, BothWays(real, back))

    def _cast(self, networks: Any) -> Any:
        """Weights and their gradients stay in float32. Only the sums use fewer bits."""
        return jax.tree.map(lambda leaf: leaf.astype(self._dtype), networks)


translate = jax.jit(lambda generator, images: generator(images))
