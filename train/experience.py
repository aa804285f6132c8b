"""Working out what should be learnt from a rollout."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.teacher import teacher_action
from envs_mjx.world import World
from nets.agent import Agent
from train.a2c_loss import Targets, advantages, spread_over_levels
from train.devices import mean_over_devices
from train.rollout import Playing, Step, rollout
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


def collect(
    settings: A2CSettings, world: World, agent: Agent, playing: Playing
) -> tuple[Experience, Playing, dict[str, Scalar]]:
    """Also gives the episodes to go on with, and the mean of each part of a step's outcome."""
    following, steps = rollout(settings, world, agent, playing)
    views = jax.vmap(jax.vmap(world.task.critic_view))(steps.before)
    targets = _targets(settings, world, agent, steps, views, following)
    gained = targets.advantage
    rates, mean, square = mean_over_devices(
        jax.tree.map(jnp.mean, (vars(steps.outcome), gained, gained**2))
    )
    if settings.normalize_advantages:
        spread = jnp.sqrt(jnp.abs(square - mean**2) + 1e-8)
        targets = targets.replace(advantage=(gained - mean) / spread)
    latest = Experience(steps.images, playing.memory[None], steps.outcome.ended, views, targets)
    return latest.swapped(), following, rates


def _targets(
    settings: A2CSettings, world: World, agent: Agent, steps: Step, views: Array, last: Playing
) -> Targets:
    task, states = world.task, steps.before
    values = agent.value(steps.features, views)
    last_features = steps.features[-1]
    if not agent.sees_state:
        last_features, _ = agent(agent.steadied(world.observe(last.states))[0], last.memory)
    last_value = agent.value(last_features, jax.vmap(task.critic_view)(last.states.task))
    outcome = steps.outcome.replace(reward=settings.reward_scale * steps.outcome.reward)
    gained = advantages(outcome, values, last_value, settings.discount, settings.trace_decay)
    taught = jax.vmap(jax.vmap(partial(teacher_action, task)))(states)
    return Targets(
        choice=steps.choice,
        advantage=gained,
        value=values + gained,
        taught=spread_over_levels(taught, task.levels(states)),
        geometry=jax.vmap(jax.vmap(task.geometry))(states),
        arrived=task.has_settled(states),
        landmarks=steps.landmarks,
        present=states.present,
    )
