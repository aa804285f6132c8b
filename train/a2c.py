"""Synchronous batched A2C: a compiled rollout, then gradient steps on it and on earlier ones."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx, struct
from jax.sharding import Mesh
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.observe import landmark_count
from envs_mjx.teacher import teacher_action
from nets.agent import Agent, Memory
from nets.settings import AgentSettings
from train.a2c_loss import (
    Losses,
    Targets,
    advantages,
    measure_losses,
    spread_over_levels,
    total_loss,
)
from train.devices import SPLIT, WHOLE, mean_over_devices, mesh_for, place, spread
from train.replay import blank_store, put, take
from train.rollout import Episodes, Step, World, rollout
from train.schedule import falling_rate
from train.settings import A2CSettings

SQUARES_DECAY = 0.99
MOST_REPLAY_BYTES = 2 * 10**9


class Learner(struct.PyTreeNode):
    agent: Agent
    optimizer: optax.OptState


class Experience(struct.PyTreeNode):
    """One rollout, with time first."""

    images: Array
    memory: Array  # Before its first step.
    ended: Array
    critic_views: Array
    targets: Targets

    def swapped(self) -> "Experience":
        """With the environment first, or back again."""
        return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), self)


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
    start, collect, keep, improve = _compiled(network, settings, mesh)
    world = place(world, mesh, WHOLE)
    keys = place(jax.random.split(jax.random.key(seed), count), mesh, SPLIT)
    learner, episodes = start(world, seed, keys)
    kept_steps = min(settings.replay_steps, MOST_REPLAY_BYTES // world.studio.scene.backdrop.size)
    slots = max(kept_steps // settings.batch, 1)
    store = None
    # Called from Python: inside a scan, convolution gradients are ten times slower on a CPU.
    for number in range(rollouts):
        latest, episodes, keys, rates = collect(world, learner.agent, episodes, keys)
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

    collect, improve = partial(_collect, settings), partial(_improve, settings)
    return (
        spread(start, mesh, (WHOLE, WHOLE, SPLIT), (WHOLE, SPLIT)),
        spread(collect, mesh, (WHOLE, WHOLE, SPLIT, SPLIT), (SPLIT, SPLIT, SPLIT, WHOLE)),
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


def _collect(
    settings: A2CSettings, world: World, agent: Agent, episodes: Episodes, keys: Array
) -> tuple[Experience, Episodes, Array, list[Scalar]]:
    # Each environment has its own key, so the number of devices does not change what happens.
    length = settings.rollout_steps
    split = jax.vmap(partial(jax.random.split, num=length + 3), out_axes=1)(keys)
    shape = (length, agent.joints, len(world.task.settings.action_levels))
    noise = jax.vmap(partial(jax.random.gumbel, shape=shape), out_axes=1)(split[1])

    def sample(images: Array, memory: Memory, levels: Array, noise: Array) -> tuple:
        features, memory = agent(images, memory)
        choice = jnp.argmax(agent.decide(features).logits + noise, -1)
        return jnp.take_along_axis(levels[:, 0], choice, -1), memory, (features, choice)

    fresh = world.start(split[3:], agent.memory_size)
    if settings.restyle:
        episodes = world.restyled(episodes, split[2])
    following, steps = rollout(world, sample, episodes, noise, fresh)
    outcome = steps.outcome
    views = jax.vmap(jax.vmap(world.task.critic_view))(steps.before)
    targets = _targets(settings, world, agent, steps, views, following)
    ended = outcome.terminated | outcome.truncated
    latest = Experience(steps.image, episodes.memory[None], ended, views, targets)
    rates = (outcome.reward, outcome.terminated, outcome.truncated, outcome.refused)
    return latest.swapped(), following, split[0], mean_over_devices(list(map(jnp.mean, rates)))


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


def _targets(
    settings: A2CSettings, world: World, agent: Agent, steps: Step, views: Array, last: Episodes
) -> Targets:
    task, states, (features, choice) = world.task, steps.before, steps.kept
    values = agent.value(features, views)
    last_features = features[-1]
    if not agent.sees_state:
        last_features, _ = agent(world.observe(last), last.memory)
    last_value = agent.value(last_features, jax.vmap(task.critic_view)(last.states))
    outcome = steps.outcome.replace(reward=settings.reward_scale * steps.outcome.reward)
    gained = advantage = advantages(
        outcome, values, last_value, settings.discount, settings.trace_decay
    )
    if settings.normalize_advantages:
        mean, square = mean_over_devices((gained.mean(), jnp.mean(gained**2)))
        advantage = (gained - mean) * jax.lax.rsqrt(jnp.abs(square - mean**2) + 1e-8)
    taught = jax.vmap(jax.vmap(partial(teacher_action, task)))(states)
    return Targets(
        choice=choice,
        advantage=advantage,
        value=values + gained,
        taught=spread_over_levels(taught, task.levels(states)),
        geometry=jax.vmap(jax.vmap(task.geometry))(states),
        arrived=task.has_settled(states),
        landmarks=steps.landmarks,
        present=states.present,
    )
