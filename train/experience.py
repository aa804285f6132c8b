"""Working out what should be learnt from a rollout."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.reach import Reach
from envs_mjx.teacher import teacher_action
from envs_mjx.world import World
from nets.agent import Agent
from train.a2c_loss import Targets, advantages, normalized, spread_over_levels
from train.devices import mean_over_devices
from train.rollout import Playing, Step, rollout
from train.settings import A2CSettings


class Experience(struct.PyTreeNode):
    """One rollout, with time first."""

    images: Array
    memory: Array  # Before its first step.
    ended: Array
    labels: Array | None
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
    last_features = steps.features[-1]
    if not agent.sees_state:
        last_features, _ = agent(
            agent.steadied(world.observe(following.states))[0], following.memory
        )
    last_value = agent.value(last_features, jax.vmap(world.task.critic_view)(following.states.task))
    latest = experience_of(settings, world.task, agent, steps, playing.memory, last_value)
    targets = latest.targets
    rates = mean_over_devices(jax.tree.map(jnp.mean, vars(steps.outcome)))
    if settings.normalize_advantages:
        targets = targets.replace(advantage=normalized(targets.advantage))
    return latest.replace(targets=targets).swapped(), following, rates


def experience_of(
    settings: A2CSettings, task: Reach, agent: Agent, steps: Step, memory: Array, last_value: Array
) -> Experience:
    """`memory` is that before the steps, and `last_value` that of the state after them."""
    states = steps.before
    views = jax.vmap(jax.vmap(task.critic_view))(states)
    values = agent.value(steps.features, views)
    outcome = steps.outcome.replace(reward=settings.reward_scale * steps.outcome.reward)
    gained = advantages(outcome, values, last_value, settings.discount, settings.trace_decay)
    taught = jax.vmap(jax.vmap(partial(teacher_action, task)))(states)
    targets = Targets(
        choice=steps.choice,
        advantage=gained,
        value=values + gained,
        taught=spread_over_levels(taught, task.levels(states)),
        geometry=jax.vmap(jax.vmap(task.geometry))(states),
        arrived=task.has_settled(states),
        landmarks=steps.landmarks,
        present=states.present,
    )
    labels = agent.labels(states.kind)
    return Experience(steps.images, memory[None], outcome.ended, labels, views, targets)
