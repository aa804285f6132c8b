"""What a policy looks at: how much its move changes when each spot of the frame is wiped out.

This needs no gradients, so it serves an exported file as well as an agent.
"""

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from train.evaluate import first_episodes
from train.policy import Actor
from train.rollout import World, rollout

SPOTS_A_SIDE = 32
SPOT_SHARE, WIPE_SHARE = 1 / 32, 1 / 6  # Of the frame's side: a spot's radius, and a wipe's window.


def saliency_maps(
    world: World, actor: Actor, episodes: int, moments: list[int], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The frames at these steps, and a map for each. Moments come first, then episodes."""
    seen = jax.device_get(
        _watch(world, actor, seed, np.arange(episodes), np.arange(max(moments) + 1))
    )
    images, memories, levels = (part[moments] for part in seen)
    side = images.shape[2]
    middles = (np.arange(SPOTS_A_SIDE) + 0.5) * side / SPOTS_A_SIDE - 0.5
    apart = (np.arange(side) - middles[:, None]) / (SPOT_SHARE * side)
    spots = np.exp(-((apart[:, None, :, None] ** 2 + apart[None, :, None] ** 2) ** 2) / 4)
    spots = spots.reshape(-1, side, side, 1).astype(np.float32)
    maps = np.zeros(images.shape[:-1], np.float32)
    for at in np.ndindex(images.shape[:2]):
        wiped = cv2.medianBlur(images[at], int(WIPE_SHARE * side) | 1)
        changes = _changes(actor, images[at], wiped, spots, memories[at], levels[at])
        maps[at] = cv2.resize(np.asarray(changes).reshape(SPOTS_A_SIDE, -1), (side, side))
    return images, maps


@jax.jit
def _watch(
    world: World, actor: Actor, seed: Array, numbers: Array, steps: Array
) -> tuple[Array, Array, Array]:
    def act(images: Array, memory: Array, levels: Array, _: Array) -> tuple:
        return *actor(images, memory, levels)[:2], (images, memory, levels)

    episodes = first_episodes(world, seed, numbers, actor.memory_size)
    return rollout(world, act, episodes, steps, None)[1].kept


@jax.jit
def _changes(
    actor: Actor, image: Array, wiped: Array, spots: Array, memory: Array, levels: Array
) -> Array:
    spots = jnp.concatenate([0 * spots[:1], spots])
    images = jnp.round((1 - spots) * image + spots * wiped).astype(jnp.uint8)
    actions, memories, _ = actor(images, jnp.tile(memory, (len(images), 1)), levels[None])
    # What it commits to memory counts too: a move may be at its limit whatever the frame shows.
    return sum(jnp.abs(part[1:] - part[0]).mean(-1) for part in (actions, memories))  # type: ignore[return-value]
