"""The tracking policy's rollout: physics in every environment, and rendering in some.

A rendered environment's frames go through the renderer, the translator, the objects and the sensor
to perception. The others get their sightings from a model of perception's errors.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, UInt32

from envs_mjx.arrays import choose, materialize
from envs_mjx.keys import as_key, new_key
from envs_mjx.randomization.sample import draw_sample
from envs_mjx.rendering.props import paint_props
from envs_mjx.rendering.sensor import exposed
from envs_mjx.rendering.silhouette import Silhouette
from envs_mjx.tasks.reach import Outcome, State
from nets.policy.tracker import Sightings, Track
from train.perception.detection import NO_OBJECT, detect, is_hidden
from train.perception.examples import Backgrounds
from train.rl.rollout import blank_episodes
from train.rl.tracking.agent import (
    TrackingAgent,
    TrackingWorld,
    belief_of,
    controller_features,
    next_track,
    privileged,
)

SIGHTING_ERROR = 0.002  # The modelled sightings' standard deviation, in metres.
YAW_ERROR = 0.05  # The same in radians.
MISSED = 1.9  # A standard normal number above this drops a sighting, in 3% of frames.


class Runner(struct.PyTreeNode):
    """The runner state that is carried from one rollout to the next."""

    states: State
    tracks: Track
    # One key an environment, so that results do not depend on the number of devices.
    key_data: UInt32[Array, "batch 2"]

    @classmethod
    def initial(cls, world: TrackingWorld, seed: Array | int, numbers: Array) -> "Runner":
        states, key_data = blank_episodes(world.task.reset, seed, numbers)
        states = states.replace(steps=states.steps + world.task.settings.horizon)
        return cls(states, _no_tracks(len(numbers)), key_data)


class Transition(struct.PyTreeNode):
    """One step of every environment. `rollout` stacks them with time first."""

    features: Float[Array, "batch features"]
    privileged: Float[Array, "batch privileged"]
    move: Float[Array, "batch actions"]  # As sampled, before it is clipped.
    outcome: Outcome
    backgrounds: Backgrounds | None  # Of the rendered environments.


def rollout(
    world: TrackingWorld, agent: TrackingAgent, runner: Runner, length: int, drawn: np.ndarray
) -> tuple[Runner, Transition, tuple[Array, Array]]:
    """Return the next runner state, the transitions, and the critic's inputs after them.

    `drawn` has the numbers of the environments that are rendered.
    """
    task, joints = world.task, world.joint_count
    keys = jax.vmap(partial(jax.random.split, num=3), out_axes=1)(as_key(runner.key_data))
    fresh = jax.vmap(task.reset)(keys[1]), _no_tracks(len(runner.key_data))
    shape = (length, task.action_size + joints + 5)
    noise = materialize(jax.vmap(partial(jax.random.normal, shape=shape), out_axes=1)(keys[2]))
    joint_error = jnp.radians(world.renderer.ranges.limits.joint_error)

    memory = jax.vmap(lambda track: track.memory)

    @jax.vmap
    def inputs(state: State, track: Track) -> tuple[Array, Array]:
        features = controller_features(task, state.pose, track, state.grip)
        return materialize(features), privileged(task, state)

    @jax.vmap
    def update(state: State, track: Track, found: Sightings, hidden: Array) -> Track:
        return next_track(task, state.pose, state.grip, track, found, hidden)[0]

    @jax.vmap
    def act(state: State, track: Track, move: Array, noise: Array) -> tuple[State, Outcome]:
        action = task.guarded(state.pose, belief_of(task, track), state.grip, move)
        return task.step(state, action, joint_error * noise)

    def step(carry: tuple[State, Track], noise: Array) -> tuple[Any, Transition]:
        states, tracks = carry
        splits = task.action_size, task.action_size + joints
        action_noise, joint_noise, sighting_noise = jnp.split(noise, splits, -1)
        modelled = jax.vmap(partial(_modelled_sightings, world))(states, sighting_noise)
        tracks, backgrounds = update(states, tracks, *modelled), None
        if len(drawn):
            rendered = jax.tree.map(lambda leaf: leaf[drawn], carry)
            perceived, backgrounds = _perceived_sightings(world, agent, *rendered)
            own = update(rendered[0], rendered[1], *perceived)
            tracks = jax.vmap(Track.of)(memory(tracks).at[drawn].set(memory(own)))
        features, extras = inputs(states, tracks)
        mean, log_std = agent.controller(features)
        move = mean + jnp.exp(log_std) * action_noise
        after, outcome = act(states, tracks, move, joint_noise)
        following = choose(outcome.ended, fresh, (after, tracks))
        return following, Transition(features, extras, move, outcome, backgrounds)

    timed_out = runner.states.steps >= task.settings.horizon
    carry, steps = jax.lax.scan(
        step, choose(timed_out, fresh, (runner.states, runner.tracks)), noise
    )
    return Runner(carry[0], carry[1], jax.random.key_data(keys[0])), steps, inputs(*carry)


def _no_tracks(count: int) -> Track:
    return jax.vmap(Track.of)(jnp.zeros((count, Track.SIZE)))


def _modelled_sightings(
    world: TrackingWorld, state: State, noise: Array
) -> tuple[Sightings, Array]:
    """Return the true position with noise and misses, and whether the arm hides it."""
    view, centre = world.view, state.target.centre
    hidden = is_hidden(view, Silhouette.of(view.camera, state.pose.shapes), centre)
    logit = jnp.where(state.present & ~hidden & (noise[3] < MISSED), 1.0, NO_OBJECT)
    part = world.task.settings.part
    turn = (part.symmetry if part else 0) * (state.target.yaw + YAW_ERROR * noise[4])
    heading, error = jnp.stack([jnp.cos(turn), jnp.sin(turn)]), jnp.float32(SIGHTING_ERROR)
    sighting = Sightings(centre + error * noise[:3], logit, error, heading)
    return jax.tree.map(lambda leaf: leaf[None], sighting), hidden


def _perceived_sightings(
    world: TrackingWorld, agent: TrackingAgent, states: State, tracks: Track
) -> tuple[tuple[Sightings, Array], Backgrounds]:
    """Render the view as the stabilizer would output it, and run perception on it."""
    view, task, ranges = world.view, world.task, world.renderer.ranges
    scene = world.renderer.scene.replace(
        camera=view.camera, backdrop=view.empty.transpose(1, 2, 0), prop_window=None
    )
    ranges = ranges.replace(limits=replace(ranges.limits, knock_degrees=0.0, knock_distance=0.0))
    # The target's yaw is constant in an episode, so it seeds the episode's randomization sample.
    keys = jax.vmap(new_key)(states.target.yaw.view(jnp.int32) + 1)
    samples = jax.vmap(partial(draw_sample, ranges, scene, task))(states, keys)
    states = states.replace(pose=jax.vmap(task.shown)(states.pose, states.grip))
    frames, without_objects = world.renderer.replace(scene=scene).arms(
        states.pose, samples, states.steps
    )

    def perceive(each: tuple) -> tuple[Sightings, Array]:
        state, track, sample, frame, image = each
        image = paint_props(sample.staged(scene), frame, image, sample.parts)
        image = materialize(jnp.clip(exposed(image, sample, state.steps), 0, 1))
        outline = Silhouette.of(view.camera, state.pose.shapes)
        found = detect(agent.perception, view, task.arm.workspace, image, outline, track.centre)
        return found, is_hidden(view, outline, track.centre)

    images = jnp.clip(255 * without_objects + 0.5, 0, 255).astype(jnp.uint8)
    backgrounds = Backgrounds(images, states.pose.shapes, states.pose.tool)
    return jax.vmap(perceive)((states, tracks, samples, frames, without_objects)), backgrounds
