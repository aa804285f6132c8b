"""Painting a box on the table into a finished image, behind or before the arm by their depths."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from envs_mjx.arrays import Colour, Image, Scalar, length
from envs_mjx.collision import Box
from envs_mjx.render import AMBIENT, Frame, along, table_points, window_at
from envs_mjx.scene import Scene

SAMPLES = 3  # Rays along each side of a pixel.


def paint_box(
    scene: Scene, frame: Frame, box: Box, colour: Colour, opacity: Scalar | float
) -> tuple[Image, Float[Array, "height width"]]:
    """The frame's image with the box and its shadow in it, and the box's visible mask."""
    camera = scene.camera
    shadow_middle = box.centre - scene.light * box.centre[2] / scene.light[2]
    middle = jnp.append(shadow_middle[:2], box.centre[2])
    corner, rows, columns = window_at(camera, middle, scene.target_window)
    size = (len(rows), len(columns))
    # A row of rays holds all the samples of a row of pixels, and one product averages them.
    down, across = ((np.indices((SAMPLES, SAMPLES, size[1]))[:2] + 0.5) / SAMPLES - 0.5).reshape(
        2, -1
    )
    rays = camera.rays(jnp.tile(columns, SAMPLES**2) + across, rows[:, None] + down)
    average = np.tile(np.eye(size[1], dtype=np.float32), (SAMPLES**2, 1)) / SAMPLES**2

    axes = box.unturn(jnp.eye(3)).T
    eye, light = box.unturn(camera.position - box.centre), box.unturn(scene.light)
    entries, hit = _enter(box, list(eye), [along(rays, axis) for axis in axes])
    lit_faces = jnp.maximum(jnp.sign(eye) * light, 0)
    side = jnp.where(entries[0] > entries[1], lit_faces[0], lit_faces[1])
    lit = jnp.where(entries[2] > jnp.maximum(entries[0], entries[1]), lit_faces[2], side)
    x, y = table_points(camera, rays)
    ground = (x - box.centre[0], y - box.centre[1], -box.centre[2])
    _, shaded = _enter(box, [along(ground, axis) for axis in axes], list(light))

    cover, lit, shade = (
        opacity * (samples.astype(jnp.float32) @ average)
        for samples in (hit, hit * lit, shaded & ~hit & scene.shadows)
    )

    arm, depth, arm_shadow = (
        lax.dynamic_slice(plane, corner, size) for plane in (frame.mask, frame.depth, frame.shadow)
    )
    unhidden = 1 - arm * (depth < length(eye))
    brightness = AMBIENT * cover + (1 - AMBIENT) * lit * (1 - arm_shadow)
    kept = 1 - unhidden * cover - scene.shadow * shade * (1 - arm) * (1 - arm_shadow)
    window = lax.dynamic_slice(frame.image, (*corner, 0), (*size, 3))
    painted = kept[..., None] * window + (unhidden * brightness)[..., None] * colour
    return (
        lax.dynamic_update_slice(frame.image, painted, (*corner, 0)),
        lax.dynamic_update_slice(jnp.zeros_like(frame.mask), unhidden * cover, corner),
    )


def _enter(box: Box, origin: list[Array], direction: list[Array]) -> tuple[list[Array], Array]:
    """Where rays, in the box's frame, enter each pair of faces, and whether they meet the box."""
    entries, exits = [], []
    for axis in range(3):
        inverse = 1 / jnp.where(direction[axis] == 0, 1e-9, direction[axis])
        middle, half = -origin[axis] * inverse, box.half_size[axis] * jnp.abs(inverse)
        entries.append(middle - half)
        exits.append(middle + half)
    entered = jnp.maximum(jnp.maximum(entries[0], entries[1]), jnp.maximum(entries[2], 0))
    return entries, entered < jnp.minimum(jnp.minimum(exits[0], exits[1]), exits[2])
