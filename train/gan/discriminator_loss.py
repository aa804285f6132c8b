"""A discriminator's loss, and its history of earlier updates.

Each position in the batch has its own history, so results do not depend on the device count.
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from envs_mjx.arrays import Scalar, choose
from envs_mjx.rendering.renderer import Images
from nets.gan.discriminator import Earlier, PatchDiscriminator
from train.gan.generator_loss import SPAN, least_squares
from train.settings import SicganSettings


class Pool(struct.PyTreeNode):
    """CycleGAN's image pool. Once it is full, half of the new images are swapped for old ones."""

    images: Float[Array, "batch size height width 3"]
    filled: Int[Array, "batch"]

    def swap(self, images: Images, coin: Array, pick: Array) -> tuple[Images, "Pool"]:
        size, rows = self.images.shape[1], jnp.arange(len(images))
        full = self.filled >= size
        slot = jnp.where(full, (pick * size).astype(jnp.int32), self.filled)
        old, swapped = self.images[rows, slot], full & (coin < 0.5)
        kept = self.images.at[rows, slot].set(choose(swapped | ~full, images, old))
        return choose(swapped, old, images), Pool(kept, jnp.minimum(self.filled + 1, size))


class Past(struct.PyTreeNode):
    """The image pool, and the batch head's cached features of real and fake images."""

    pool: Pool | None
    true: Earlier | None
    fake: Earlier | None

    @classmethod
    def empty(
        cls, settings: SicganSettings, discriminator: PatchDiscriminator, side: int
    ) -> "Past":
        batch, pool, earlier = settings.batch, None, None
        if settings.pool:
            blank = jnp.zeros((batch, settings.pool, side, side, 3))
            pool = Pool(blank, jnp.zeros(batch, jnp.int32))
        if settings.discriminator.family == "uvcgan":
            maps = jax.eval_shape(discriminator.body, jnp.zeros((1, side, side, 3)))
            earlier = Earlier.empty(batch, maps.shape[1:])
        return cls(pool, earlier, earlier)


def discriminator_loss(
    penalty_weight: float,
    discriminator: PatchDiscriminator,
    past: Past,
    true: Images,
    fake: Images,
    draws: Float[Array, "batch 3"],
) -> tuple[Scalar, Past]:
    """Return the least-squares GAN loss with its gradient penalty, and the next history."""
    coin, pick, blend = draws.T
    if past.pool is not None:
        fake, pool = past.pool.swap(fake, coin, pick)
        past = past.replace(pool=pool)
    of_true, of_fake = jnp.split(discriminator.body(jnp.concatenate([true, fake])), 2)
    scores = discriminator.score(of_true, past.true), discriminator.score(of_fake, past.fake)
    loss = (least_squares(scores[0], 1) + least_squares(scores[1], 0)) / 2
    if penalty_weight:

        def interpolated(first: Array, second: Array) -> Array:
            return second + jnp.expand_dims(blend, range(1, first.ndim)) * (first - second)

        earlier = jax.tree.map(interpolated, past.true, past.fake)
        gradients = jax.grad(lambda x: discriminator(x, earlier).mean((1, 2)).sum())(
            interpolated(true, fake)
        )
        loss += penalty_weight * jnp.sum((gradients / SPAN) ** 2, (1, 2, 3)).mean()
    if past.true is not None and past.fake is not None:
        past = past.replace(true=past.true.pushed(of_true), fake=past.fake.pushed(of_fake))
    return loss, past
