"""The one rollout: physics, renderer, generator and policy, scanned over time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from envs_mjx.arm import Pose
from envs_mjx.arrays import choose
from envs_mjx.look import Look, draw_look
from envs_mjx.observe import Photos, Studio, landmarks
from envs_mjx.ranges import Ranges
from envs_mjx.reach import Outcome, Reach, State
from envs_mjx.settings import Randomization
from nets.agent import Memory


class Episodes(struct.PyTreeNode):
    """A batch of episodes under way."""

    states: State
    shown: Pose  # What the camera shows: the present pose, or with a delay the one before.
    looks: Look
    memory: Memory


class World(struct.PyTreeNode):
    """Everything that a policy is trained against."""

    task: Reach
    studio: Studio

    def randomized(self, ranges: Randomization) -> "World":
        return self.replace(studio=self.studio.replace(ranges=Ranges.of(ranges)))

    def start(self, keys: Array, memory_size: int) -> Episodes:
        """An episode for each key, in the keys' shape."""

        def start(key: Array) -> Episodes:
            for_state, for_look = jax.random.split(key)
            state = self.task.reset(for_state)
            look = draw_look(self.studio.ranges, self.studio.scene, self.task, state, for_look)
            return Episodes(state, state.pose, look, jnp.zeros(memory_size))

        flat = jax.vmap(start)(keys.reshape(-1))
        return jax.tree.map(lambda leaf: leaf.reshape(*keys.shape, *leaf.shape[1:]), flat)

    def restyled(self, episodes: Episodes, keys: Array) -> Episodes:
        """The same episodes with new looks."""
        draw = partial(draw_look, self.studio.ranges, self.studio.scene, self.task)
        return episodes.replace(looks=jax.vmap(draw)(episodes.states, keys))

    def observe(self, episodes: Episodes) -> Photos:
        return self.studio.observe(episodes.shown, episodes.looks, episodes.states.steps)

    def step(self, episodes: Episodes, actions: Array) -> tuple[Episodes, Outcome]:
        def step(state: State, look: Look, action: Array) -> tuple[State, Outcome]:
            slip = look.joint_error * look.gaussian(state.steps, 3, action.shape)
            return self.task.step(state, action, slip)

        after, outcome = jax.vmap(step)(episodes.states, episodes.looks, actions)
        shown = choose(episodes.looks.delayed, episodes.states.pose, after.pose)
        return episodes.replace(states=after, shown=shown), outcome


class Step(struct.PyTreeNode):
    """One step of each episode. `rollout` stacks them with time first."""

    before: State
    landmarks: Float[Array, "batch landmarks 2"]
    kept: Any  # Whatever the way of acting wants to keep.
    outcome: Outcome


Levels = Float[Array, "batch 1 levels"]
# From frames, memory, the levels on offer and a cue: the actions, the next memory, and a keepsake.
Act = Callable[[Photos, Memory, Levels, Any], tuple[Float[Array, "batch joints"], Memory, Any]]


def rollout(
    world: World, act: Act, episodes: Episodes, cues: Any, fresh: Episodes
) -> tuple[Episodes, Step]:
    """Run one step for each of the `cues`.

    An episode that ends at some step is replaced by that step's `fresh` one. Both come from
    outside because XLA draws them far faster all at once.
    """

    def step(episodes: Episodes, inputs: tuple[Any, Episodes]) -> tuple[Episodes, Step]:
        cue, replacement = inputs
        before, image = episodes.states, world.observe(episodes)
        marks = jax.vmap(landmarks)(episodes.shown, episodes.looks)
        action, memory, kept = act(image, episodes.memory, world.task.levels(before), cue)
        episodes, outcome = world.step(episodes.replace(memory=memory), action)
        following = choose(outcome.terminated | outcome.truncated, replacement, episodes)
        return following, Step(before, marks, kept, outcome)

    return jax.lax.scan(step, episodes, (cues, fresh))
