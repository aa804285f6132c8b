"""The environment's pure functions under `jit`, `vmap` and `scan`, with a policy of your own."""

import jax
import jax.numpy as jnp

import sim2real_jax as s2r

ENVIRONMENTS, STEPS = 8, 60

world = s2r.environment("irb120", settings=s2r.Settings(image_size=32))


def policy(image, key):
    return jax.random.uniform(key, (world.joint_count,), minval=-1) * jnp.mean(image / 255)


def rollout(key):
    def step(state, keys):
        image = world.observe(state)
        state, outcome = world.step(state, policy(image, keys[0]))
        return world.restart(state, outcome, keys[1]), (image, outcome)

    first, rest = jax.random.split(key)
    return jax.lax.scan(step, world.reset(first), jax.random.split(rest, (STEPS, 2)))


keys = jax.random.split(jax.random.key(0), ENVIRONMENTS)
last, (images, outcomes) = jax.jit(jax.vmap(rollout))(keys)
print(f"Frames {images.shape}, {outcomes.ended.sum()} episodes, reward {outcomes.reward.sum():.1f}")
