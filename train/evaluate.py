"""Scoring an agent in simulation, acting as its exported file does."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from nets.agent import Agent, Decision
from train.devices import SPLIT, WHOLE, mesh_for, place, spread
from train.policy import has_arrived, mean_action
from train.rollout import World, rollout, start_episodes
from train.scores import Evaluation, summarize

BATCH = 40


def evaluate(world: World, agent: Agent, episodes: int, seed: int) -> Evaluation:
    """Run episodes that all have a target."""
    horizon = int(world.task.settings.horizon)
    task = world.task.replace(settings=replace(world.task.settings, absent_share=0.0))
    mesh = mesh_for(BATCH)
    world, agent = place((world.replace(task=task), agent), mesh, WHOLE)
    run = spread(partial(_run, horizon), mesh, (WHOLE, WHOLE, WHOLE, SPLIT), SPLIT)
    firsts = range(0, episodes, BATCH)
    batches = [run(world, agent, seed, np.arange(first, first + BATCH)) for first in firsts]
    return summarize(*(np.concatenate(parts)[:episodes] for parts in zip(*batches, strict=True)))


def _run(
    horizon: int, world: World, agent: Agent, seed: Array, numbers: Array
) -> tuple[Array, ...]:
    def act(decision: Decision, _: Array) -> tuple[Array, Array]:
        return mean_action(decision, world.levels), has_arrived(decision)

    # Folded twice, so that no seed gives the episodes that training saw with that seed.
    key = jax.random.fold_in(jax.random.key(seed), 2**31 - 1)
    episodes = start_episodes(world, agent, jax.vmap(partial(jax.random.fold_in, key))(numbers))
    _, steps = rollout(world, agent, episodes, act, jnp.arange(horizon), None)
    moved = jnp.cumsum(steps.choice, 0) == 0
    distances = jnp.concatenate([episodes.states.distance[None], steps.after.distance])
    length = moved.sum(0)
    nearest = jnp.min(jnp.where(jnp.arange(horizon + 1)[:, None] <= length, distances, jnp.inf), 0)
    final = jnp.take_along_axis(distances, length[None], 0)[0]
    return nearest, final, ~moved[-1], length, jnp.sum(steps.outcome.refused & moved, 0)
