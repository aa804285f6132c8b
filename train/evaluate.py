"""Playing episodes in simulation, with an actor that acts as its exported file does."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from envs_mjx.reach import Reach
from train.devices import SPLIT, WHOLE, mesh_for, place, spread
from train.policy import Actor
from train.rollout import Episodes, World, rollout
from train.scores import PUBLISHED_DISTANCES, Played

BATCH, STRETCH = 40, 5  # Episodes side by side, and steps between looks at whether all have ended.


def play(world: World, actor: Actor, episodes: int, seed: int, *, target: bool = True) -> Played:
    """Each episode goes on until the actor says it has arrived, or if it cannot, gets there."""
    task = world.task.replace(settings=replace(world.task.settings, absent_share=1.0 - target))
    horizon, mesh = int(task.settings.horizon), mesh_for(BATCH)
    nearest = -1.0 if actor.tells_arrival else min(PUBLISHED_DISTANCES)
    start, go_on = _compiled(mesh, actor.memory_size)
    world, placed = place((world.replace(task=task), actor), mesh, WHOLE)
    batches = []
    for first in range(0, episodes, BATCH):
        running = start(world, seed, np.arange(first, first + BATCH))
        goals, tools = jax.device_get((running.states.goal, running.states.pose.tool))
        stretches: list[list[np.ndarray]] = []
        ended = np.zeros(BATCH, bool)
        while len(stretches) * STRETCH < horizon and not ended.all():
            running, *seen = go_on(world, placed, running)
            stretches.append(jax.device_get(seen))
            path, arrived, _ = stretches[-1]
            near = np.linalg.norm(path - goals[:, None], axis=-1) <= nearest
            ended |= (arrived | (near & target)).any(1)
        stretches += stretches[-1:] * (horizon // STRETCH)  # Past every end, so never read.
        path, *flags = (np.concatenate(p, 1)[:, :horizon] for p in zip(*stretches, strict=True))
        batches.append((goals, np.concatenate([tools[:, None], path], 1), *flags))
    goals, paths, arrived, refused = (
        np.concatenate(parts)[:episodes] for parts in zip(*batches, strict=True)
    )
    distances = np.linalg.norm(paths - goals[:, None], axis=-1)
    rewards = {
        within: np.asarray(_rewards(task, distances, refused, within))
        for within in PUBLISHED_DISTANCES
    }
    near = (distances[:, :-1] <= nearest) & target
    return Played(goals, paths, arrived, arrived | near, refused, rewards)


def first_episodes(world: World, seed: Array | int, numbers: Array, memory_size: int) -> Episodes:
    # Folded twice, so that no seed gives the episodes that training saw with that seed.
    key = jax.random.fold_in(jax.random.key(seed), 2**31 - 1)
    return world.start(jax.vmap(partial(jax.random.fold_in, key))(numbers), memory_size)


@cache
def _compiled(mesh: Mesh, memory_size: int) -> tuple[Any, Any]:
    start = partial(first_episodes, memory_size=memory_size)
    return (
        spread(start, mesh, (WHOLE, WHOLE, SPLIT), SPLIT),
        spread(_go_on, mesh, (WHOLE, WHOLE, SPLIT), SPLIT),
    )


def _go_on(world: World, actor: Actor, episodes: Episodes) -> tuple[Episodes, Array, Array, Array]:
    episodes, steps = rollout(
        world, lambda *seen: actor(*seen[:3]), episodes, jnp.arange(STRETCH), None
    )
    return episodes, steps.after.pose.tool.swapaxes(0, 1), steps.kept.T, steps.outcome.refused.T


@jax.jit
def _rewards(task: Reach, distances: Array, refused: Array, within: float) -> Array:
    before, after = distances[:, :-1], distances[:, 1:]
    return task.reward(before, after, after <= within, refused, 1 + jnp.arange(after.shape[1]))
