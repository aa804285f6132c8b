"""What the policy sees: draw the arm, translate, add the target, then disturb the sensor."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, UInt8, UInt32

from envs_mjx.arm import Capsules
from envs_mjx.arrays import Colour, Image, Scalar, resized
from envs_mjx.reach import State
from envs_mjx.render import Frame, render
from envs_mjx.render_box import paint_box
from envs_mjx.scene import Scene
from envs_mjx.settings import Randomization

jax.tree_util.register_dataclass(Randomization)

NOISE_PLACES, NOISE_STRIDE = 16_381, 6_257

Images = Float[Array, "batch height width 3"]
Photos = UInt8[Array, "batch height width 3"]
Translator = Callable[[Images], Images]


class Look(struct.PyTreeNode):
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
        flicker=jnp.float32(ranges.exposure / 6),
        arm_jitter=jnp.float32(ranges.arm_jitter),
        noise=ranges.noise * jnp.abs(noise),
        seed=bits[11],
    )


def observe(
    scene: Scene,
    translate: Translator | None,
    states: State,
    looks: Look,
    fine: Scene | None = None,
) -> Photos:
    """Camera frames for a batch of states. `fine` is the scene at the translator's own size."""
    draw = jax.vmap(_draw_arm, (None, 0, 0))
    frames = draw(scene, states, looks)
    if translate is not None:
        plain = frames if fine is None else draw(fine, states, looks)
        translated = resized(translate(_stored(plain.image)), scene.camera.width)
        frames = frames.replace(image=_stored(translated))
    images = _stored(jax.vmap(_finish, (None, 0, 0, 0))(scene, frames, states, looks))
    return jnp.clip((255 * images + 0.5).astype(jnp.int32), 0, 255).astype(jnp.uint8)


def _stored(images: Images) -> Images:
    """The same images, which a CPU is made to write out once.

    Otherwise XLA redoes their sums inside each reader, pixel by pixel and up to 100 times slower.
    It cannot fuse across a branch, whereas JAX 0.10 ignores `optimization_barrier`.
    """

    def branch() -> Images:
        spoilt = jnp.isnan(images[0, 0, 0, 0])
        return jax.lax.cond(spoilt, lambda: images * jnp.nan, lambda: images)

    return jax.lax.platform_dependent(cpu=branch, default=lambda: images)


def _draw_arm(scene: Scene, state: State, look: Look) -> Frame:
    shapes = state.pose.shapes
    shift = look.arm_jitter * _noise(look, state, 0, shapes.start.shape)
    shapes = Capsules(shapes.start + shift, shapes.end + shift, shapes.radius)
    return render(scene.replace(shadow=scene.shadow * look.shadow_scale), shapes)


def _finish(scene: Scene, frame: Frame, state: State, look: Look) -> Image:
    return disturb(add_target(scene, frame, state, look), state, look)


def add_target(scene: Scene, frame: Frame, state: State, look: Look) -> Image:
    half_size = state.target.half_size * look.target_scale
    target = state.target.replace(
        centre=state.target.centre.at[2].set(half_size[2]), half_size=half_size
    )
    scene = scene.replace(shadow=scene.shadow * look.shadow_scale)
    return paint_box(scene, frame, target, look.target_colour, 1.0 * state.present)[0]


def disturb(image: Image, state: State, look: Look) -> Image:
    """What a sensor does to it."""
    gain = look.gain * (1 + look.flicker * _noise(look, state, 1, (1,)))
    rows = image.reshape(len(image), -1)  # Whole rows vectorize; three channels do not.
    rows = rows * jnp.tile(gain, image.shape[1]) + look.noise * _noise(look, state, 2, rows.shape)
    return rows.reshape(image.shape)


def _noise(look: Look, state: State, stream: int, shape: tuple[int, ...]) -> Array:
    """Gaussian values, cut from a fixed table at a place that changes with each step.

    Drawing new ones would cost more than drawing the frame does.
    """
    size = math.prod(shape)
    table = np.random.default_rng(stream).standard_normal(size + NOISE_PLACES, np.float32)
    place = (look.seed + NOISE_STRIDE * state.steps.astype(jnp.uint32)) % NOISE_PLACES
    return jax.lax.dynamic_slice(table, (place,), (size,)).reshape(shape)
