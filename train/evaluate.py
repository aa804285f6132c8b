"""Playing episodes in simulation, with an actor that acts as its exported file does.

The actor is called from Python, so that it may be an ONNX model and share the world's programs.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from envs_mjx.arrays import choose
from envs_mjx.dice import new_key
from envs_mjx.reach import Reach
from envs_mjx.world import World, WorldState
from train.devices import SPLIT, WHOLE, compiling, mesh_for, place, spread
from train.policy import Actor, AgentActor
from train.scores import PUBLISHED_DISTANCES, Played, miss

BATCH = 40


class Truth(NamedTuple):
    goals: Array
    tools: Array
    angles: Array
    joints: Array
    refused: Array  # The step before.


class Moment(NamedTuple):
    """What a batch of episodes shows before a step, and what the actor makes of it."""

    images: Array
    levels: Array
    truth: Truth
    memory: Array | np.ndarray
    arrived: Array


def moments(world: World, actor: Actor, seed: int, first: int, target: bool) -> Iterator[Moment]:
    """A batch of episodes, numbered from `first`, that never end."""
    task = world.task.replace(settings=replace(world.task.settings, absent_share=1.0 - target))
    mesh = mesh_for(BATCH)
    start, advance = _compiled(mesh)
    world = place(world.replace(task=task), mesh, WHOLE)
    act: Any = (place(actor, mesh, WHOLE) if isinstance(actor, AgentActor) else actor).act
    still = place(np.zeros((BATCH, task.arm.joint_count), np.float32), mesh, SPLIT)
    numbers = np.arange(first, first + BATCH)
    with compiling() as begin:
        begin(advance, world, begin(start, world, seed, numbers), still, False)
    episodes, actions, moving = start(world, seed, numbers), still, False
    memory = place(actor.first_memory(np.asarray(episodes.task.kind)), mesh, SPLIT)
    while True:
        episodes, images, levels, truth = advance(world, episodes, actions, moving)
        *given, arrived = act(images, memory, levels)
        yield Moment(images, levels, truth, memory, arrived)
        (actions, memory), moving = place(given, mesh, SPLIT), True


def play(world: World, actor: Actor, episodes: int, seed: int, *, target: bool = True) -> Played:
    """Each episode goes on until the actor says it has arrived, or if it cannot, gets there."""
    length = int(world.task.settings.horizon) + 1
    nearest = min(PUBLISHED_DISTANCES) if target and not actor.tells_arrival else -1.0
    batches = []
    for first in range(0, episodes, BATCH):
        steps, ended = [], np.zeros(BATCH, bool)
        for now in islice(moments(world, actor, seed, first, target), length):
            (goals, *truth), arrived = jax.device_get((now.truth, now.arrived))
            tools, angles, *_ = truth
            ended = (
                ended | arrived | (miss(np.linalg.norm(tools - goals, axis=-1), angles) <= nearest)
            )
            steps.append((*truth, arrived, ended))
            if ended.all():
                break
        steps += steps[-1:] * (length - len(steps))  # Past every end, so never counted.
        batches.append((goals, *(np.stack(part, 1) for part in zip(*steps, strict=True))))
    goals, paths, angles, joints, refused, arrived, stopped = (
        np.concatenate(parts)[:episodes] for parts in zip(*batches, strict=True)
    )
    distances, refused = np.linalg.norm(paths - goals[:, None], axis=-1), refused[:, 1:]
    rewards = {
        within: np.asarray(
            _rewards(world.task, distances, angles, refused, miss(distances, angles) <= within)
        )
        for within in PUBLISHED_DISTANCES
    }
    return Played(goals, paths, arrived[:, :-1], stopped[:, :-1], refused, rewards, angles, joints)


@cache
def _compiled(mesh: Mesh) -> tuple[Any, Any]:
    return (
        spread(_start, mesh, (WHOLE, WHOLE, SPLIT), SPLIT, rare=True),
        spread(_advance, mesh, (WHOLE, SPLIT, SPLIT, WHOLE), SPLIT),
    )


def _start(world: World, seed: Array, numbers: Array) -> WorldState:
    # Folded twice, so that no seed gives the episodes that training saw with that seed.
    key = jax.random.fold_in(new_key(seed), 2**31 - 1)
    return jax.vmap(lambda number: world.reset(jax.random.fold_in(key, number)))(numbers)


def _advance(
    world: World, episodes: WorldState, actions: Array, moving: Array
) -> tuple[WorldState, Array, Array, Truth]:
    after, outcome = jax.vmap(world.step)(episodes, actions)
    episodes = choose(jnp.asarray(moving), after, episodes)
    states = episodes.task
    pose, angles = states.pose, world.task.angle(states)
    truth = Truth(states.goal, pose.tool, angles, pose.joints, outcome.refused)
    return episodes, world.observe(episodes), world.task.levels(states), truth


@jax.jit
def _rewards(task: Reach, distances: Array, angles: Array, refused: Array, won: Array) -> Array:
    errors = distances[:, :-1], distances[:, 1:], angles[:, 1:]
    return task.reward(*errors, won[:, 1:], refused, 1 + jnp.arange(refused.shape[1]))
