"""Freezing an agent into one ONNX file."""

from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jaxtyping import Array

from envs_mjx.arrays import resized
from envs_mjx.world import World
from nets.generator import Generator
from train.policy import AgentActor

INPUTS = ["image", "memory"]
OUTPUTS = ["joint_delta", "next_memory", "arrived"]


def export_policy(
    world: World,
    actor: AgentActor,
    metadata: dict[str, str],
    to_plain: Generator | None,
    side: int,
    sources: np.ndarray | None = None,
) -> bytes:
    """The policy file: raw frames of this side in, joint moves out.

    `to_plain` goes before an agent that knows only plain frames. `sources` undo a lens's
    distortion: for each pixel, the (x, y) in the raw frame from which it is taken.
    """
    actor, to_plain = jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf)), (actor, to_plain))
    levels, largest_step = jnp.array(world.task.settings.action_levels), world.task.arm.largest_step
    outputs = OUTPUTS if actor.tells_arrival else OUTPUTS[:-1]

    def policy(image: Array, memory: Array) -> tuple[Array, ...]:
        if sources is not None:
            image = _remapped(image, sources)
        if to_plain is not None:
            plain = jnp.clip(to_plain(image.astype(jnp.float32) / 255), 0.0, 1.0)
            image = 255 * resized(plain, world.image_size)
        action, memory, arrived = actor(image, memory, levels)
        return (action * largest_step, memory, arrived)[: len(outputs)]

    (batch,) = jax.export.symbolic_shape("N")
    inputs = [
        jax.ShapeDtypeStruct((batch, side, side, 3), jnp.uint8),
        jax.ShapeDtypeStruct((batch, actor.agent.memory_size), jnp.float32),
    ]
    # jax2onnx would leave its own cumsum in JAX, and its own operations in JAX's caches.
    with patch.object(jnp, "cumsum", jnp.cumsum):
        from jax2onnx import to_onnx  # Takes seconds.

        try:
            model = to_onnx(
                policy, inputs, model_name="sim2real", input_names=INPUTS, output_names=outputs
            )
        finally:
            jax.clear_caches()
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def _remapped(images: Array, sources: np.ndarray) -> Array:
    side = len(sources)
    corner = np.floor(sources).clip(max=side - 2).reshape(-1, 2)
    across, down = (sources.reshape(-1, 2) - corner).T[..., None]
    first, pixels = (
        (corner @ [1, side]).astype(np.int32),
        images.reshape(-1, side**2, 3).astype(jnp.float32),
    )
    a, b, c, d = (jnp.take(pixels, first + step, axis=1) for step in (0, 1, side, side + 1))
    upper, lower = a + across * (b - a), c + across * (d - c)
    return (upper + down * (lower - upper)).reshape(-1, side, side, 3)
