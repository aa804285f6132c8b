"""Synchronous batched A2C: one compiled update holds a rollout and a gradient step."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import optax
from flax import nnx, struct
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.teacher import teacher_action
from nets.agent import Agent, Decision
from nets.settings import AgentSettings
from train.a2c_loss import Losses, Targets, a2c_loss, advantages, spread_over_levels
from train.devices import SPLIT, WHOLE, mean_over_devices, mesh_for, place, spread
from train.rollout import Episodes, Step, World, rollout, start_episodes
from train.schedule import falling_rate
from train.settings import A2CSettings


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
        world.empty_scene(),
        joints=task.arm.joint_count,
        levels=len(world.levels),
        geometry=task.geometry_size,
        critic_view=task.geometry_size + 3,
        rngs=nnx.Rngs(key),
    )


def learn(
    world: World, network: AgentSettings, settings: A2CSettings, updates: int, seed: int
) -> Iterator[tuple[Agent, Metrics]]:
    """Train a new agent, and yield it after each update."""
    optimizer = optax.chain(
        optax.clip_by_global_norm(settings.gradient_limit),
        optax.adam(falling_rate(settings.learning_rate, updates), b2=0.99),
    )
    mesh = mesh_for(settings.environments)

    def start(world: World, keys: Array) -> tuple[Learner, Episodes]:
        agent = new_agent(world, network, jax.random.key(seed, impl="unsafe_rbg"))
        return Learner(agent, optimizer.init(agent)), start_episodes(world, agent, keys)

    world = place(world, mesh, WHOLE)
    keys = place(jax.random.split(jax.random.key(seed), settings.environments), mesh, SPLIT)
    learner, episodes = spread(start, mesh, (WHOLE, SPLIT), (WHOLE, SPLIT))(world, keys)
    # Called from Python: inside a scan, convolution gradients are ten times slower on a CPU.
    update = spread(
        partial(_update, settings, optimizer),
        mesh,
        (WHOLE, WHOLE, SPLIT, SPLIT),
        (WHOLE, SPLIT, SPLIT, WHOLE),
    )
    for _ in range(updates):
        learner, episodes, keys, metrics = update(world, learner, episodes, keys)
        yield learner.agent, metrics


def _update(
    settings: A2CSettings,
    optimizer: optax.GradientTransformation,
    world: World,
    learner: Learner,
    episodes: Episodes,
    keys: Array,
) -> tuple[Learner, Episodes, Array, Metrics]:
    # Each environment has its own key, so the number of devices does not change what happens.
    agent, length = learner.agent, settings.rollout_steps
    split = jax.vmap(partial(jax.random.split, num=length + 2), out_axes=1)(keys)
    shape = (length, agent.joints, len(world.levels))
    noise = jax.vmap(partial(jax.random.gumbel, shape=shape), out_axes=1)(split[1])

    def sample(decision: Decision, noise: Array) -> tuple[Array, Array]:
        choice = jnp.argmax(decision.logits + noise, -1)
        return world.levels[choice], choice

    fresh = start_episodes(world, agent, split[2:])
    following, steps = rollout(world, agent, episodes, sample, noise, fresh)
    outcome = steps.outcome
    views = jax.vmap(jax.vmap(world.task.critic_view))(steps.before)
    targets = _targets(settings, world, agent, steps, views, following)

    def loss(agent: Agent) -> tuple[Scalar, Losses]:
        features = agent.replay(
            steps.image, episodes.memory, outcome.terminated | outcome.truncated
        )
        return a2c_loss(settings, agent.decide(features), agent.value(features, views), targets)

    gradients, losses = jax.grad(loss, has_aux=True)(agent)
    rates = (outcome.reward, outcome.terminated, outcome.truncated, outcome.refused)
    gradients, metrics = mean_over_devices((gradients, Metrics(losses, *map(jnp.mean, rates))))
    changes, state = optimizer.update(gradients, learner.optimizer, agent)
    return Learner(optax.apply_updates(agent, changes), state), following, split[0], metrics


def _targets(
    settings: A2CSettings, world: World, agent: Agent, steps: Step, views: Array, last: Episodes
) -> Targets:
    task, states = world.task, steps.before
    values = agent.value(steps.features, views)
    # XLA drops this last frame when the critic reads only the true state.
    features, _ = agent(world.observe(last), last.memory)
    last_value = agent.value(features, jax.vmap(task.critic_view)(last.states))
    advantage = advantages(
        steps.outcome, values, last_value, settings.discount, settings.trace_decay
    )
    mean, square = mean_over_devices((advantage.mean(), jnp.mean(advantage**2)))
    taught = jax.vmap(jax.vmap(partial(teacher_action, task.arm)))(states)
    return Targets(
        choice=steps.choice,
        advantage=(advantage - mean) * jax.lax.rsqrt(jnp.abs(square - mean**2) + 1e-8),
        value=values + advantage,
        taught=spread_over_levels(taught, world.levels),
        geometry=jax.vmap(jax.vmap(task.geometry))(states),
        arrived=task.has_settled(states),
    )
