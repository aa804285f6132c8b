"""What a camera does to a finished image: a camera shift's warp, blur, uneven gain and noise."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from envs_mjx.arrays import Channels, materialize, unchecked_take
from envs_mjx.randomization.sample import RandomizationSample
from envs_mjx.rendering.camera import Homography, map_pixels

SHIFTS = np.array([0, 10, 20], np.int32)[:, None, None]
LEVELS, BRIGHTEST = 1023, 2.0  # Over 1, since a dim exposure may follow.

Packed = Int[Array, "height width"]


def pack(image: Channels) -> Packed:
    """Pack RGB into one integer: one lookup of that costs a third as much as three lookups."""
    red, green, blue = (
        jnp.clip((image * (LEVELS / BRIGHTEST) + 0.5).astype(jnp.int32), 0, LEVELS) << SHIFTS
    )
    return red | green | blue


def neighbours(packed: Packed, source: Homography) -> tuple[list[Array], tuple[Array, Array]]:
    """Return the four pixels around each pixel's source, and its bilinear fractions.

    The image is mirrored at its edges.
    """
    height, width = packed.shape
    x, y = map_pixels(source, np.arange(width), np.arange(height)[:, None])
    x, y = (
        jnp.clip(last - jnp.abs(last - jnp.abs(place)), 0, last - 1e-3)
        for place, last in ((x, width - 1), (y, height - 1))
    )
    left, top = jnp.floor(x), jnp.floor(y)
    first, flat = materialize((top * width + left).astype(jnp.int32)), packed.ravel()
    four = [unchecked_take(flat, first + step) for step in (0, 1, width, width + 1)]
    return four, (x - left, y - top)


def blend(four: list[Array], fractions: tuple[Array, Array]) -> Channels:
    """Interpolate bilinearly between the results of `neighbours`."""
    a, b, c, d = ((corner >> SHIFTS & LEVELS).astype(jnp.float32) for corner in four)
    across, down = fractions
    upper, lower = a + across * (b - a), c + across * (d - c)
    return (upper + down * (lower - upper)) * (BRIGHTEST / LEVELS)


def blurred(image: Channels, sample: RandomizationSample) -> Channels:
    """Blur with five taps, whose variance along each axis is that of the sample's blur."""
    edged = jnp.pad(image, ((0, 0), (1, 1), (1, 1)), "edge")
    around = edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:]
    return image + sample.sensor.blur**2 / 2 * (around - 4 * image)


def exposed(image: Channels, sample: RandomizationSample, step: Array) -> Channels:
    sensor, (_, height, width) = sample.sensor, image.shape
    across, down = np.linspace(-1, 1, width), np.linspace(-1, 1, height)[:, None]
    light = 1 + sensor.slope[0] * across + sensor.slope[1] * down
    gain = sensor.gain * (1 + sensor.flicker * sample.gaussian(step, 1, (1,)))
    lit = image * light * gain[:, None, None]
    return lit + sensor.noise * sample.gaussian(step, 2, image.shape)
