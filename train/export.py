"""Freezing an agent into one ONNX file."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jaxtyping import Array

from nets.agent import Agent
from train.policy import has_arrived, mean_action
from train.rollout import World

INPUTS = ["image", "memory"]
OUTPUTS = ["joint_delta", "next_memory", "arrived"]


def export_policy(world: World, agent: Agent, metadata: dict[str, str]) -> bytes:
    """The policy file: raw frames in, joint moves out. The generator is not part of it."""
    from jax2onnx import to_onnx  # Takes seconds, and patches JAX for the rest of the process.

    agent = jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf)), agent)
    levels, largest_step = world.levels, world.task.arm.largest_step

    def policy(image: Array, memory: Array) -> tuple[Array, Array, Array]:
        features, memory = agent(image, memory)
        decision = agent.decide(features)
        action = mean_action(decision, levels)
        return action * largest_step, memory, has_arrived(decision)

    (batch,) = jax.export.symbolic_shape("N")
    inputs = [
        jax.ShapeDtypeStruct((batch, *world.scene.backdrop.shape), jnp.uint8),
        jax.ShapeDtypeStruct((batch, agent.memory_size), jnp.float32),
    ]
    model = to_onnx(policy, inputs, model_name="sim2real", input_names=INPUTS, output_names=OUTPUTS)
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()
