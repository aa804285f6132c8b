"""Playing one rollout while exploring, and working out what should be learnt from it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from envs_mjx.arrays import Scalar, stored
from envs_mjx.teacher import teacher_action
from nets.agent import Agent, Memory
from train.a2c_loss import (
    Targets,
    advantages,
    spread_over_levels,
)
from train.devices import mean_over_devices
from train.rollout import Episodes, Step, World, rollout
from train.settings import A2CSettings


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


class Sample(NamedTuple):
    images: Array  # Steadied, by these offsets.
    offsets: Array
    features: Array
    choice: Array


def collect(
    settings: A2CSettings, world: World, agent: Agent, episodes: Episodes, keys: Array
) -> tuple[Experience, Episodes, Array, list[Scalar]]:
    """Also gives the episodes and keys to go on with, and mean rates of reward and of endings."""
    # Each environment has its own key, so the number of devices does not change what happens.
    length = settings.rollout_steps
    split = jax.vmap(partial(jax.random.split, num=length + 3), out_axes=1)(keys)
    shape = (length, agent.joints, len(world.task.settings.action_levels))
    noise = jax.vmap(partial(jax.random.gumbel, shape=shape), out_axes=1)(split[1])

    def sample(images: Array, memory: Memory, levels: Array, noise: Array) -> tuple:
        images, offsets = map(stored, agent.steadied(images))
        features, memory = agent(images, memory)
        choice = jnp.argmax(agent.decide(features).logits + noise, -1)
        return (
            jnp.take_along_axis(levels[:, 0], choice, -1),
            memory,
            Sample(images, offsets, features, choice),
        )

    fresh = world.start(split[3:], agent.memory_size)
    if settings.restyle:
        episodes = world.restyled(episodes, split[2])
    following, steps = rollout(world, sample, episodes, noise, fresh)
    outcome = steps.outcome
    views = jax.vmap(jax.vmap(world.task.critic_view))(steps.before)
    targets = _targets(settings, world, agent, steps, views, following)
    ended = outcome.terminated | outcome.truncated
    latest = Experience(steps.kept.images, episodes.memory[None], ended, views, targets)
    rates = (outcome.reward, outcome.terminated, outcome.truncated, outcome.refused)
    return latest.swapped(), following, split[0], mean_over_devices(list(map(jnp.mean, rates)))


def _targets(
    settings: A2CSettings, world: World, agent: Agent, steps: Step, views: Array, last: Episodes
) -> Targets:
    task, states, (_, offsets, features, choice) = world.task, steps.before, steps.kept
    values = agent.value(features, views)
    last_features = features[-1]
    if not agent.sees_state:
        last_features, _ = agent(agent.steadied(world.observe(last))[0], last.memory)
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
        landmarks=steps.landmarks - offsets[..., None, :],
        present=states.present,
    )
