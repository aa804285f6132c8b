"""The seven published decision processes on the IRB120, from their own rewards (thesis, chapter 4).

Ours is A2C with two layers of 64 on the true state, and no teacher. The thesis's is A3C on pixels,
for 20 to 70 million steps: table B.1 for torque control, and section 4.2.2 for position control.
"""

import sys
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tyro
from flax import nnx
from rows import AsJson, print_rows, row

import sim2real_jax as s2r
from envs_mjx.arrays import choose
from envs_mjx.keys import new_key
from nets.policy.controller import Mlp
from train.devices import brief_jit
from train.rl.a2c import optimizer
from train.rl.a2c_loss import a2c_losses, a2c_total, advantages

# Percent within 5 cm, and within 10 cm.
PUBLISHED = {
    ("m1", "torque"): (86.6, 99.4),
    ("m2", "torque"): (95.7, 100.0),
    ("m3", "torque"): (96.9, 99.7),
    ("m4", "torque"): (90.1, 99.8),
    ("m5", "torque"): (89.0, 99.6),
    ("m6", "torque"): (93.6, 99.6),
    ("m7", "torque"): (91.2, 99.9),
    ("m2", "position"): (99.6, 99.98),
}
MDPS = tuple(dict.fromkeys(name for name, _ in PUBLISHED))
# The discount is the thesis's. The scale brings its rewards to about 1.
A2C = s2r.A2CSettings(
    environments=250, rollout_steps=5, discount=0.99, trace_decay=0.8, reward_scale=0.02
)
ROUNDS = 4  # Of evaluation episodes, in every environment.


def observed(task, state):
    """The state, with the joints' speeds, and the time, on which three of the rewards depend."""
    speeds, time = state.speeds / (4 * task.arm.largest_step), state.steps / task.settings.horizon
    return jnp.concatenate([task.geometry(state), speeds, time[None]])


def log_probabilities(task, actor, features):
    logits = actor(features)
    return jax.nn.log_softmax(logits.reshape(*logits.shape[:-1], task.arm.joint_count, -1))


@brief_jit
def fresh_states(task, seed):
    return jax.vmap(task.reset)(jax.random.split(new_key(seed), A2C.environments))


@brief_jit
def act(task, actor, states, fresh, noise):
    """Step with Gumbel noise on the choices, and restart the episodes that end."""
    features = jax.vmap(partial(observed, task))(states)
    choice = jnp.argmax(log_probabilities(task, actor, features) + noise, -1)
    actions = jnp.take_along_axis(task.action_bins(states)[:, 0], choice, -1)
    after, outcome = jax.vmap(task.step)(states, actions)
    return choose(outcome.ended, fresh, after), after.distance, (features, choice, outcome)


@brief_jit
def update(task, networks, state, steps, last, updates):
    features, choice, outcome = jax.tree.map(lambda *each: jnp.stack(each), *steps)
    outcome = outcome.replace(reward=A2C.reward_scale * outcome.reward)
    last_value = networks[1](jax.vmap(partial(observed, task))(last))[:, 0]

    def loss(networks):
        logs, values = log_probabilities(task, networks[0], features), networks[1](features)[..., 0]
        baseline = jax.lax.stop_gradient(values)
        advantage = advantages(outcome, baseline, last_value, A2C.discount, A2C.trace_decay)
        chosen = jnp.take_along_axis(logs, choice[..., None], -1).sum((-2, -1))
        entropy, scaled = (
            -jnp.sum(jnp.exp(logs) * logs, (-2, -1)),
            jax.nn.standardize(advantage, None),
        )
        return a2c_total(A2C, a2c_losses(chosen, entropy, values, scaled, baseline + advantage))

    changes, state = optimizer(A2C, updates).update(jax.grad(loss)(networks), state, networks)
    return optax.apply_updates(networks, changes), state


def nearest_distances(task, steps: int, seed: int) -> np.ndarray:
    """Train, and return how near each evaluation episode came with the likeliest actions."""
    random, updates, rngs = np.random.default_rng(seed), steps // A2C.batch, nnx.Rngs(seed)
    shape = A2C.environments, task.arm.joint_count, len(task.settings.action_levels)
    inputs, states = task.geometry_size + shape[1] + 1, fresh_states(task, seed)
    networks = [Mlp(inputs, 64, 64, outputs, rngs=rngs) for outputs in (shape[1] * shape[2], 1)]
    state = optimizer(A2C, updates).init(networks)
    for _ in range(updates):
        fresh, rollout = fresh_states(task, int(random.integers(2**30))), []
        for noise in np.float32(random.gumbel(size=(A2C.rollout_steps, *shape))):
            states, _, step = act(task, networks[0], states, fresh, noise)
            rollout.append(step)
        networks, state = update(task, networks, state, rollout, states, updates)
    nearest = np.full((ROUNDS, A2C.environments), np.inf)
    for number, least in enumerate(nearest):  # An episode ends early only within 5 cm.
        states = fresh = fresh_states(task, 2**30 + number)
        for _ in range(task.settings.horizon):
            states, distances, _ = act(task, networks[0], states, fresh, np.zeros(shape, "f4"))
            np.minimum(least, distances, out=least)
    return nearest


def main(
    mdps: tuple[str, ...] = MDPS, steps: int = 750_000, seed: int = 0, as_json: AsJson = False
) -> None:
    rows = []
    for (name, control), published in PUBLISHED.items():
        if name in mdps:
            usual = s2r.preset(name)
            settings = replace(usual, task=replace(usual.task, control=control))
            nearest = nearest_distances(s2r.environment(settings=settings).task, steps, seed)
            title = f"{name.upper()}, {control} control, A2C from state, {steps:,} steps"
            for within, figure in zip((5, 10), published, strict=True):
                rows.append(row(f"{title}, {within} cm", figure, np.mean(100 * nearest < within)))
            print(f"{title}: {rows[-2]['measured']}, {rows[-1]['measured']}", file=sys.stderr)
    print_rows(rows, as_json)


if __name__ == "__main__":
    tyro.cli(main)
