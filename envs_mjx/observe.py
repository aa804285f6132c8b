"""What the policy sees: draw the arm, translate, add the target, then disturb the sensor."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, UInt32

from envs_mjx.arm import Capsules
from envs_mjx.arrays import Colour, Image, Scalar
from envs_mjx.reach import State
from envs_mjx.render import Frame, render
from envs_mjx.render_box import paint_box
from envs_mjx.scene import Scene
from envs_mjx.settings import Randomization

jax.tree_util.register_dataclass(Randomization)

Images = Float[Array, "batch height width 3"]
Translator = Callable[[Images], Images]


@struct.dataclass
class Look:
    """One draw from a `Randomization`, kept for an episode."""

    target_colour: Colour
    target_scale: Scalar
    shadow_scale: Scalar
    gain: Colour
    flicker: Scalar
    arm_jitter: Scalar
    noise: Scalar
    seed: UInt32[Array, ""]


def draw_look(ranges: Randomization, key: Array) -> Look:
    bits = jax.random.bits(key, (12,))
    draws = bits / 2.0**31 - 1
    light, scale, shadow, exposure, noise = draws[:5]
    colour = jnp.clip(jnp.asarray(ranges.target_colour) + ranges.target_tint * draws[5:8], 0, 1)
    return Look(
        target_colour=colour * (1 + ranges.target_light * light),
        target_scale=1 + ranges.target_scale * scale,
        shadow_scale=1 + ranges.shadow * shadow,
        gain=(1 + ranges.exposure / 2 * exposure) * (1 + ranges.white_balance * draws[8:11]),
        flicker=jnp.float32(ranges.exposure / 2 / NOISE_LIMIT),
        arm_jitter=jnp.float32(ranges.arm_jitter),
        noise=ranges.noise * jnp.abs(noise),
        seed=bits[11],
    )


def observe(scene: Scene, translate: Translator | None, states: State, looks: Look) -> Images:
    """Camera frames for a batch of states, from 0 to 1."""
    frames = jax.vmap(_draw_arm, (None, 0, 0))(scene, states, looks)
    if translate is not None:
        frames = frames.replace(image=translate(frames.image))
    return jax.vmap(_finish, (None, 0, 0, 0))(scene, frames, states, looks)


def _draw_arm(scene: Scene, state: State, look: Look) -> Frame:
    shapes = state.pose.shapes
    shift = look.arm_jitter * _noise(look, state, 0, shapes.start.shape)
    shapes = Capsules(shapes.start + shift, shapes.end + shift, shapes.radius)
    return render(scene.replace(shadow=scene.shadow * look.shadow_scale), shapes)


def _finish(scene: Scene, frame: Frame, state: State, look: Look) -> Image:
    half_size = state.target.half_size * look.target_scale
    target = state.target.replace(
        centre=state.target.centre.at[2].set(half_size[2]), half_size=half_size
    )
    scene = scene.replace(shadow=scene.shadow * look.shadow_scale)
    image, _ = paint_box(scene, frame, target, look.target_colour, 1.0 * state.present)
    gain = look.gain * (1 + look.flicker * _noise(look, state, 1, (1,)))
    rows = image.reshape(len(image), -1)  # Whole rows vectorize; three channels do not.
    rows = rows * jnp.tile(gain, image.shape[1]) + look.noise * _noise(look, state, 2, rows.shape)
    return jnp.clip(rows, 0, 1).reshape(image.shape)


NOISE_LIMIT = 12**0.5  # No value from `_noise` is larger.


def _noise(look: Look, state: State, stream: int, shape: tuple[int, ...]) -> Array:
    """Nearly Gaussian values, new at each step: the four bytes of a hashed counter, added up.

    `jax.random.normal` would cost more for a frame than drawing it does.
    """
    counter = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    mixed = _hash(counter + _hash(look.seed + (3 * state.steps + stream).astype(jnp.uint32)))
    total = (mixed & 255) + (mixed >> 8 & 255) + (mixed >> 16 & 255) + (mixed >> 24)
    return (total.astype(jnp.int32) - 510) * (NOISE_LIMIT / 512)


def _hash(values: Array) -> Array:
    for multiplier in (0x7FEB352D, 0x846CA68B):
        values = (values ^ values >> 16) * jnp.uint32(multiplier)
    return values ^ values >> 16
