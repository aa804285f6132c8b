"""Freezing an agent into one ONNX file."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jaxtyping import Array

from envs_mjx.arrays import resized
from nets.agent import Agent
from nets.generator import Generator
from train.policy import has_arrived, mean_action
from train.rollout import World

INPUTS = ["image", "memory"]
OUTPUTS = ["joint_delta", "next_memory", "arrived"]


def export_policy(
    world: World, agent: Agent, metadata: dict[str, str], to_plain: Generator | None, side: int
) -> bytes:
    """The policy file: raw frames of this side in, joint moves out.

    The world's generator is not part of it. `to_plain` is, for an agent that knows plain frames.
    """
    from jax2onnx import to_onnx  # Takes seconds, and patches JAX for the rest of the process.

    agent, to_plain = jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf)), (agent, to_plain))
    levels, largest_step = world.levels, world.task.arm.largest_step

    def policy(image: Array, memory: Array) -> tuple[Array, Array, Array]:
        if to_plain is not None:
            plain = jnp.clip(to_plain(image.astype(jnp.float32) / 255), 0.0, 1.0)
            image = 255 * resized(plain, world.scene.camera.width)
        features, memory = agent(image, memory)
        decision = agent.decide(features)
        action = mean_action(decision, levels)
        return action * largest_step, memory, has_arrived(decision)

    (batch,) = jax.export.symbolic_shape("N")
    inputs = [
        jax.ShapeDtypeStruct((batch, side, side, 3), jnp.uint8),
        jax.ShapeDtypeStruct((batch, agent.memory_size), jnp.float32),
    ]
    model = to_onnx(policy, inputs, model_name="sim2real", input_names=INPUTS, output_names=OUTPUTS)
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()
