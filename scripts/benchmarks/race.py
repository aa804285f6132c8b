"""Seconds until 99% of episodes end within 1 cm, learning from state, with compiling included.

    uv run --group peers python scripts/benchmarks/race.py

All have the same observation and reward, two layers of 64, a discount of 0.88 and a lambda of 0.75,
and no teacher. rejax has our environment and our compiler options. Importing and scoring are not
timed. A peer is scored as it learns, and stops at 99%. Ours has a fixed length, like any run.
"""

import itertools
import multiprocessing
import os
import time
from collections.abc import Iterator

import jax
import numpy as np
import tyro
from flax import nnx
from state_task import TASK, observed, success

import sim2real_jax as s2r
from envs_mjx.arrays import choose, materialize
from envs_mjx.keys import new_key
from nets.policy.controller import Controller
from train.devices import SPLIT, WHOLE, brief_jit, mesh_for, place, shard
from train.rl.a2c import optimizer
from train.rl.tracking.rollout import Transition
from train.rl.tracking.trainer import controller_update

A2C = s2r.A2CSettings(environments=128, rollout_steps=8, entropy_weight=0.0)
UPDATES, WANTED = 200, 0.99
Progress = Iterator[tuple[int, object]]  # The steps so far, and the policy.


def ours(seed: int) -> Progress:
    mesh, nothing = mesh_for(A2C.environments), np.zeros((A2C.environments, 0), np.float32)

    def start():
        controller = Controller(33, 0, 6, 64, rngs=nnx.Rngs(new_key(seed)))
        return controller, optimizer(A2C, UPDATES).init(controller)

    def update(learner, states, seeds, noise, nothing):
        controller, fresh = learner[0], jax.vmap(lambda each: TASK.reset(new_key(each)))(seeds)

        def step(states, noise):
            features = materialize(jax.vmap(observed)(states))
            mean, log_std = controller(features)
            move = mean + jax.numpy.exp(log_std) * noise
            after, outcome = jax.vmap(TASK.step)(states, move)
            transition = Transition(features, nothing, move, outcome, None)
            return choose(outcome.ended, fresh, after), transition

        states = choose(states.steps == 0, fresh, states)
        states, steps = jax.lax.scan(step, states, noise.swapaxes(0, 1))
        last = jax.vmap(observed)(states), nothing
        return controller_update(A2C, UPDATES, *learner, steps, last)[:2], states

    program = shard(update, mesh, (WHOLE, *[SPLIT] * 4), (WHOLE, SPLIT), fast_compile=True)
    like, random = jax.eval_shape(TASK.reset, new_key(0)), np.random.default_rng(seed)
    blank = jax.tree.map(lambda x: np.zeros((A2C.environments, *x.shape), x.dtype), like)
    learner = place(brief_jit(start, unoptimized=True)(), mesh, WHOLE)
    states, shape = place(blank, mesh, SPLIT), (A2C.environments, A2C.rollout_steps, 6)
    for _ in range(UPDATES):
        draws = random.integers(2**31, size=shape[0]), random.standard_normal(shape, np.float32)
        learner, states = jax.block_until_ready(program(learner, states, *draws, nothing))
    yield UPDATES * A2C.batch, lambda observations: learner[0](observations)[0]


def rejax_ppo(seed: int) -> Progress:
    from gymnax.environments.spaces import Box
    from rejax import PPO

    class Environment:
        default_params = None

        def action_space(self, _):
            return Box(-1.0, 1.0, (6,))

        def observation_space(self, _):
            return Box(-np.inf, np.inf, (33,))

        def reset(self, key, _):
            return observed(state := TASK.reset(key)), state

        def step(self, key, state, action, _):
            after, outcome = TASK.step(state, action)
            state = choose(outcome.ended, TASK.reset(key), after)
            return materialize(observed(state)), state, outcome.reward, outcome.ended, {}

    yield 0, None
    sizes = {"num_envs": 256, "num_steps": 8, "num_minibatches": 4, "num_epochs": 4}
    rates = {"gamma": A2C.discount, "gae_lambda": A2C.trace_decay, "learning_rate": 3e-3}
    ppo = PPO.create(env=Environment(), ent_coef=0.0, **sizes, **rates)
    state = brief_jit(ppo.init_state, unoptimized=True)(new_key(seed))
    state, iteration = state.replace(global_step=np.int32(0)), brief_jit(ppo.train_iteration)

    def mean(observations):
        return ppo.actor.apply(state.actor_ts.params, observations, method="_action_dist").loc

    while True:
        for _ in range(10):
            state = iteration(state)
        yield int(state.global_step), mean


def stable_baselines_ppo(seed: int) -> Progress:
    from mujoco_task import MujocoReach, check_against_ours
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger

    check_against_ours()
    yield 0, None
    sizes = {"n_steps": 16, "batch_size": 512, "n_epochs": 4}
    rates = {"gamma": A2C.discount, "gae_lambda": A2C.trace_decay, "learning_rate": 3e-3}
    ppo = PPO("MlpPolicy", MujocoReach(128, seed), seed=seed, device="cpu", **sizes, **rates)
    ppo.set_logger(Logger(None, []))
    while True:
        ppo.learn(20_480, reset_num_timesteps=False)
        yield ppo.num_timesteps, lambda each: ppo.predict(each, deterministic=True)[0]


LEARNERS = {"ours": ours, "rejax": rejax_ppo, "stable-baselines3": stable_baselines_ppo}


def raced(name: str, seed: int, limit_s: float) -> str:
    seconds, began = 0.0, time.perf_counter()
    for steps, policy in LEARNERS[name](seed):
        if policy is not None:  # Until then a peer imports its libraries.
            seconds += time.perf_counter() - began
            fraction = success(policy)
            result = f"{fraction:.1%} after {steps:,} steps and {seconds:.1f} s"
            if fraction >= WANTED or seconds > limit_s:
                break
        began = time.perf_counter()
    return f"{name}, seed {seed}: {result}"


def main(learners: tuple[str, ...] = tuple(LEARNERS), seeds: int = 3, limit_s: float = 120) -> None:
    """Each run has a process of its own, so that each compiles."""
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "0"  # Their imports would already open a cache.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for seed, name in itertools.product(range(seeds), learners):
            print(pool.apply(raced, (name, seed, limit_s)), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
