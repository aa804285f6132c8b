"""Synchronous batched A2C: a compiled rollout, then gradient steps on it and on earlier ones."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx, struct
from jax.sharding import Mesh
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.observe import landmark_count
from nets.agent import Agent
from nets.settings import AgentSettings
from train.a2c_loss import (
    Losses,
    measure_losses,
    total_loss,
)
from train.devices import SPLIT, WHOLE, mean_over_devices, mesh_for, place, spread
from train.experience import Experience, collect
from train.replay import blank_store, put, take
from train.rollout import Episodes, World
from train.schedule import falling_rate
from train.settings import A2CSettings

SQUARES_DECAY = 0.99
MOST_REPLAY_BYTES = 2 * 10**9


class Learner(struct.PyTreeNode):
    agent: Agent
    optimizer: optax.OptState


class Metrics(struct.PyTreeNode):
    losses: Losses
    reward: Scalar  # Each of these is a mean over the steps of one rollout.
    succeeded: Scalar
    timed_out: Scalar
    refused: Scalar


def new_agent(world: World, settings: AgentSettings, key: Array) -> Agent:
    task = world.task
    return Agent(
        settings,
        world.studio.still_views() if settings.steady else None,
        image_size=world.studio.scene.camera.width,
        joints=task.arm.joint_count,
        levels=len(task.settings.action_levels),
        geometry=task.geometry_size,
        critic_view=task.geometry_size + 3,
        landmarks=landmark_count(task.arm.joint_count),
        rngs=nnx.Rngs(key),
    )


def learn(
    world: World, network: AgentSettings, settings: A2CSettings, rollouts: int, seed: int
) -> Iterator[tuple[Agent, Metrics]]:
    """Train a new agent, and yield it after learning from each rollout."""
    count, random = settings.environments, np.random.default_rng(seed)
    mesh, updates = mesh_for(count), rollouts * settings.updates_a_rollout
    start, explore, keep, improve = _compiled(network, settings, mesh)
    world = place(world, mesh, WHOLE)
    keys = place(jax.random.split(jax.random.key(seed), count), mesh, SPLIT)
    learner, episodes = start(world, seed, keys)
    kept_steps = min(settings.replay_steps, MOST_REPLAY_BYTES // world.studio.scene.backdrop.size)
    slots = max(kept_steps // settings.batch, 1)
    store = None
    # Called from Python: inside a scan, convolution gradients are ten times slower on a CPU.
    for number in range(rollouts):
        latest, episodes, keys, rates = explore(world, learner.agent, episodes, keys)
        if store is None:
            store = spread(partial(blank_store, slots=slots), mesh, SPLIT, SPLIT)(latest)
        newest = number % slots
        store = keep(store, latest, newest)
        for _ in range(settings.updates_a_rollout):
            chosen = random.integers(min(number + 1, slots), size=count)
            chosen[random.random(count) < settings.newest_share] = newest
            learner, losses = improve(learner, updates, store, chosen, chosen == newest)
        yield learner.agent, Metrics(losses, *rates)


@cache
def _compiled(network: AgentSettings, settings: A2CSettings, mesh: Mesh) -> tuple[Any, ...]:
    """Kept, so that runs which differ in seed, length or ranges share their programs."""

    def start(world: World, seed: Array, keys: Array) -> tuple[Learner, Episodes]:
        agent = new_agent(world, network, jax.random.key(seed, impl="unsafe_rbg"))
        learner = Learner(agent, _optimizer(settings, 1).init(agent))
        return learner, world.start(keys, agent.memory_size)

    explore, improve = partial(collect, settings), partial(_improve, settings)
    return (
        spread(start, mesh, (WHOLE, WHOLE, SPLIT), (WHOLE, SPLIT)),
        spread(explore, mesh, (WHOLE, WHOLE, SPLIT, SPLIT), (SPLIT, SPLIT, SPLIT, WHOLE)),
        spread(put, mesh, (SPLIT, SPLIT, WHOLE), SPLIT, donate=(0,)),
        spread(improve, mesh, (WHOLE, WHOLE, SPLIT, SPLIT, SPLIT), WHOLE),
    )


def _optimizer(settings: A2CSettings, updates: int) -> optax.GradientTransformation:
    peak = settings.learning_rate
    rate = falling_rate(peak, updates) if settings.schedule == "falling" else peak
    return optax.chain(
        optax.clip_by_global_norm(settings.gradient_limit),
        optax.adam(rate, b2=SQUARES_DECAY)
        if settings.optimizer == "adam"
        else optax.rmsprop(rate, SQUARES_DECAY, eps_in_sqrt=False),
    )


def _improve(
    settings: A2CSettings,
    learner: Learner,
    updates: int,
    store: Experience,
    slots: Array,
    on_policy: Array,
) -> tuple[Learner, Losses]:
    seen = take(store, slots).swapped()

    def loss(agent: Agent) -> tuple[Scalar, Losses]:
        features, found = agent.replay(seen.images, seen.memory[0], seen.ended)
        values = agent.value(features, seen.critic_views)
        losses = measure_losses(agent.decide(features), found, values, seen.targets, on_policy)
        return total_loss(settings, losses), losses

    agent = learner.agent
    gradients, losses = mean_over_devices(jax.grad(loss, has_aux=True)(agent))
    changes, state = _optimizer(settings, updates).update(gradients, learner.optimizer, agent)
    return Learner(optax.apply_updates(agent, changes), state), losses
