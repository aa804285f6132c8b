"""The race's task: the tracking controller's observation and reward, with an exact goal."""

import jax
import jax.numpy as jnp
import numpy as np

import sim2real_jax as s2r
from envs_mjx.keys import new_key
from envs_mjx.robots.arm import load_arm
from envs_mjx.tasks.hover import Hover
from nets.policy.tracker import Track
from sim2real_jax.runtime.cpu import tune_for_jax
from train.devices import brief_jit
from train.rl.tracking.agent import controller_features

EPISODES, WITHIN = 200, 0.01
tune_for_jax()
TASK = Hover(load_arm(s2r.built_in_models()["irb120"]), s2r.TaskSettings(absent_share=0.0))


def observed(state):
    known = Track.of(jnp.ones(Track.SIZE)).replace(centre=state.target.centre)
    return controller_features(TASK, state.pose, known, None)


@brief_jit
def first_states():
    states = jax.vmap(TASK.reset)(jax.random.split(new_key(803), EPISODES))
    return states, jax.vmap(observed)(states)


@brief_jit
def next_states(states, actions):
    states, outcome = jax.vmap(TASK.step)(states, actions)
    return states, jax.vmap(observed)(states), outcome.reward


def success(policy) -> float:
    """Return the fraction of episodes that are within 1 cm after the last step."""
    states, observations = first_states()
    for _ in range(TASK.settings.horizon):
        states, observations, _ = next_states(states, np.asarray(policy(np.asarray(observations))))
    return float(
        np.mean(np.linalg.norm(states.goal - np.asarray(states.pose.tool), axis=-1) < WITHIN)
    )
