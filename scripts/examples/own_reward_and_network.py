"""Our learner with your reward and network: `python own_reward_and_network.py RUN [FILE.toml]`."""

import sys

import jax.numpy as jnp
from flax import nnx

import sim2real_jax as s2r


def calm_reward(before, action, after, outcome):
    return outcome.reward - 0.02 * jnp.mean(action**2)


class Encoder(nnx.Module):
    def __init__(self, image_size, rngs):
        self.patches = nnx.Conv(3, 16, (4, 4), strides=4, rngs=rngs)
        self.dense = nnx.Linear(16 * (image_size // 4) ** 2, 128, rngs=rngs)
        self.norm = nnx.LayerNorm(128, rngs=rngs)

    def __call__(self, images):
        maps = nnx.relu(self.patches(4 * (images - 0.5)))
        return nnx.relu(self.norm(self.dense(maps.reshape(-1, self.dense.in_features))))


run, *file = sys.argv[1:]
base = s2r.load_settings(*file) if file else s2r.Settings(randomization=s2r.Randomization.none())
settings = s2r.changed(base, {"reward": calm_reward, "encoder": Encoder})
result = s2r.train(robot="irb120", out=run, settings=settings)
print(result.policy, result.evaluation.stopped_10cm)
