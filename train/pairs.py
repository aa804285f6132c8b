"""Pairing each photo with the simulator's drawing of the same pose, under a matching light."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from envs_mjx.arm import Capsules
from envs_mjx.render import ground_shadow, render
from envs_mjx.scene import LOWEST_LIGHT_DEGREES, Scene

CHUNK = 64  # Photos drawn at once, and the number that the light is matched on.
LIGHT_GRID = 13
SHADOW_RANGE = (0.05, 0.6)


@dataclass(frozen=True)
class Pairs:
    """Images from 0 to 1, kept off the device."""

    plain: np.ndarray
    photos: np.ndarray  # Evened out to one exposure.
    empty_cell: np.ndarray  # The photos with the arm taken out.


def pair_up(scene: Scene, photos: np.ndarray, joints: np.ndarray) -> tuple[Scene, Pairs]:
    """The scene under the cell's main light, and its drawings beside the uint8 photos."""
    real = photos.astype(np.float32) / 255
    sample = np.linspace(0, len(real) - 1, CHUNK).astype(int)
    shapes, _, masks = jax.tree.map(np.asarray, _draw(scene, joints[sample]))
    empty = _without_arm(real[sample], masks)
    brightness = (real.sum(-1) + 0.01) / (empty.sum(-1) + 0.01)
    exposure = np.median(brightness, (1, 2), keepdims=True)
    real /= exposure[..., None]

    scene = match_light(scene, shapes, real[sample], masks)
    padded = np.resize(joints, (-(-len(joints) // CHUNK), CHUNK, joints.shape[1]))
    plain = np.concatenate([_draw(scene, chunk)[1] for chunk in padded])[: len(real)]
    return scene, Pairs(plain, real, _without_arm(real[sample], masks))


@jax.jit
def _draw(scene: Scene, joints: Array) -> tuple[Capsules, Array, Array]:
    shapes = jax.vmap(scene.arm.pose)(joints).shapes
    frames = jax.vmap(render, (None, 0))(scene, shapes)
    return shapes, frames.image, frames.mask


def _without_arm(photos: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Each pixel's median over the photos in which the arm leaves it free, or else over all."""
    free = masks == 0
    hidden = ~free & (free.sum(0) >= 3)
    return np.nanmedian(np.where(hidden[..., None], np.nan, photos), 0)


def match_light(scene: Scene, shapes: Capsules, photos: np.ndarray, masks: np.ndarray) -> Scene:
    """Search for the light whose shadows best explain where the table darkens."""
    brightness = (photos.sum(-1) + 0.01) / (_without_arm(photos, masks).sum(-1) + 0.01)
    darkening, free = np.clip(1 - brightness, -0.5, 0.8), masks == 0
    reach = 1 / np.tan(np.radians(LOWEST_LIGHT_DEGREES))
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, LIGHT_GRID)] * 2), -1).reshape(-1, 2)
    best = np.zeros(2)
    for span in (reach, reach / 6):
        slants = best + span * grid
        slants *= np.minimum(1, reach / (np.linalg.norm(slants, axis=-1, keepdims=True) + 1e-9))
        lights = np.pad(slants, ((0, 0), (0, 1)), constant_values=1)
        lights /= np.linalg.norm(lights, axis=-1, keepdims=True)
        fits, strengths = map(np.asarray, _shadow_fits(scene, shapes, darkening, free, lights))
        chosen = fits.argmax()
        best = slants[chosen]
    strength = np.clip(strengths[chosen], *SHADOW_RANGE)
    return scene.replace(light=jnp.asarray(lights[chosen]), shadow=jnp.asarray(strength))


@jax.jit
def _shadow_fits(
    scene: Scene, shapes: Capsules, darkening: Array, free: Array, lights: Array
) -> tuple[Array, Array]:
    def fit(light: Array) -> tuple[Array, Array]:
        shadows = free * jax.vmap(ground_shadow, (None, 0))(scene.replace(light=light), shapes)
        overlap, size = jnp.sum(shadows * darkening), jnp.sum(shadows**2) + 1
        return overlap / jnp.sqrt(size), overlap / size

    return jax.lax.map(fit, lights)
