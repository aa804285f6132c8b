"""The one rollout: physics, renderer, generator and policy, scanned over time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from envs_mjx.arrays import Image, choose, resized
from envs_mjx.observe import Look, Photos, draw_look, observe
from envs_mjx.reach import Outcome, Reach, State
from envs_mjx.scene import Scene
from envs_mjx.settings import Randomization
from nets.agent import Agent, Decision
from nets.generator import Generator


class World(struct.PyTreeNode):
    """Everything that a policy is trained against."""

    task: Reach
    scene: Scene
    randomization: Randomization
    generator: Generator | None = None
    fine: Scene | None = None  # The scene at the generator's size, where that differs.

    @property
    def levels(self) -> Float[Array, "levels"]:
        return jnp.asarray(self.task.settings.action_levels)

    def observe(self, episodes: "Episodes") -> Photos:
        return observe(self.scene, self.generator, episodes.states, episodes.looks, self.fine)

    def empty_scene(self) -> Image:
        if self.generator is None:
            return self.scene.backdrop
        translated = self.generator((self.fine or self.scene).backdrop[None])
        return resized(translated, self.scene.camera.width)[0]


class Episodes(struct.PyTreeNode):
    """A batch of episodes under way."""

    states: State
    looks: Look
    memory: Float[Array, "batch memory"]


class Step(struct.PyTreeNode):
    """One step of each episode. `rollout` stacks them with time first."""

    before: State
    image: Photos
    features: Array
    decision: Decision
    choice: Any  # Whatever the way of acting wants to keep.
    outcome: Outcome
    after: State


Act = Callable[[Decision, Any], tuple[Float[Array, "batch joints"], Any]]


def start_episodes(world: World, agent: Agent, keys: Array) -> Episodes:
    def start(key: Array) -> Episodes:
        for_state, for_look = jax.random.split(key)
        look = draw_look(world.randomization, for_look)
        return Episodes(world.task.reset(for_state), look, jnp.zeros(agent.memory_size))

    flat = jax.vmap(start)(keys.reshape(-1))
    return jax.tree.map(lambda leaf: leaf.reshape(*keys.shape, *leaf.shape[1:]), flat)


def rollout(
    world: World, agent: Agent, episodes: Episodes, act: Act, cues: Any, fresh: Episodes | None
) -> tuple[Episodes, Step]:
    """Run one step for each of the `cues`, which `act` is handed beside the decision.

    An episode that ends at some step is replaced by that step's `fresh` one. With no `fresh`,
    it goes on. Both come from outside because XLA draws them far faster all at once.
    """

    def step(episodes: Episodes, inputs: tuple[Any, Episodes | None]) -> tuple[Episodes, Step]:
        cue, replacement = inputs
        image = world.observe(episodes)
        features, memory = agent(image, episodes.memory)
        decision = agent.decide(features)
        action, choice = act(decision, cue)
        after, outcome = jax.vmap(world.task.step)(episodes.states, action)
        record = Step(episodes.states, image, features, decision, choice, outcome, after)
        episodes = episodes.replace(states=after, memory=memory)
        if replacement is not None:
            episodes = choose(outcome.terminated | outcome.truncated, replacement, episodes)
        return episodes, record

    return jax.lax.scan(step, episodes, (cues, fresh))
