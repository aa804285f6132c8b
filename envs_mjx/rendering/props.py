"""Paints props into a finished image, behind or in front of the arm by their depths.

Every shape is the intersection of a box and an upright capsule. Each gets the same number of rays
over its own part of the frame, so neither its shape nor its size changes the compiled program.
"""

from collections.abc import Sequence
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from envs_mjx.arrays import Channels, Image, Plane, Scalar, length, materialize, stacked
from envs_mjx.randomization.props import Prop
from envs_mjx.rendering.ray_casting import AMBIENT, Frame, along, table_points, window_at
from envs_mjx.rendering.scene import Scene

RAYS_A_SIDE = 24  # For every 64 rows of the frame.
CORNERS = np.array(list(product((-1, 1), repeat=3)), np.float32)
UNBOUNDED = 9.0
# For each of `SHAPES`, where the box is 2 wide: the capsule's radius, half its straight part, and
# half the box's height.
CUTS = np.array([[UNBOUNDED, 1e3, 1], [1, 0.5, 1.5], [1, 0, 1], [1, 1e3, 1]], np.float32)

Rays = list[Array]
Layers = Float[
    Array, "3 height width"
]  # The fractions of a pixel that are covered, lit and shaded.


def paint_props(scene: Scene, frame: Frame, image: Channels, props: Sequence[Prop]) -> Channels:
    """Paint the props in order, each over the last. `frame` gives the arm's mask and depth."""
    arm = frame.mask, frame.depth, frame.shadow
    for prop in props:
        if scene.prop_window is None:
            image = _painted(scene, prop, image, *arm)
            continue
        corner, rows, columns = window_at(scene.camera, prop.box.centre, scene.prop_window)
        shape = len(rows), len(columns)
        window = scene.replace(camera=scene.camera.window(corner[::-1], *shape[::-1]))
        part = jax.lax.dynamic_slice(image, (0, *corner), (3, *shape))
        part = _painted(window, prop, part, *(jax.lax.dynamic_slice(x, corner, shape) for x in arm))
        image = jax.lax.dynamic_update_slice(image, part, (0, *corner))
    return image


def _painted(
    scene: Scene, prop: Prop, image: Channels, arm: Plane, depth: Plane, shadow: Plane
) -> Channels:
    (cover, lit, shade), open_to_light = prop_layers(scene, prop), 1 - shadow
    unhidden = 1 - arm * (depth < length(prop.box.centre - scene.camera.position))
    brightness = AMBIENT * cover + (1 - AMBIENT) * lit * open_to_light
    kept = 1 - unhidden * cover - scene.shadow * shade * (1 - arm) * open_to_light
    return kept * image + unhidden * brightness * prop.colour[:, None, None]


def with_prop(scene: Scene, frame: Frame, prop: Prop) -> Image:
    return paint_props(scene, frame, frame.image.transpose(2, 0, 1), [prop]).transpose(1, 2, 0)


def prop_layers(scene: Scene, prop: Prop, blur: Scalar | None = None) -> Layers:
    """Ray cast one prop and its shadow. `blur` is a standard deviation in pixels."""
    camera, box = scene.camera, prop.box
    radius, straight, top = materialize(jnp.asarray(CUTS)[prop.shape])
    axes = box.to_local(jnp.eye(3)).T
    corners = box.centre + jnp.sum((CORNERS * box.half_size)[..., None] * axes, 1)
    shadows = corners - scene.light * corners[:, 2:] / scene.light[2]
    outline = camera.project(jnp.concatenate([corners, shadows]))
    count = scene.prop_rays or RAYS_A_SIDE * -(-camera.height // 64)
    (columns, across), (rows, down) = (
        _grid(outline[:, axis], pixels, count)
        for axis, pixels in enumerate((camera.width, camera.height))
    )
    if blur is not None:
        across, down = (_gaussian(len(each), blur) @ each for each in (across, down))
    rays = materialize(camera.rays(columns, rows[:, None]))

    scale = jnp.array([top, top, top]) / box.half_size  # A capsule is as much narrower as taller.
    scaled_axes, light, scale, box, opacity, down, across = materialize(
        (axes * scale[:, None], box.to_local(scene.light), scale, box, prop.opacity, down, across)
    )
    camera_offset = camera.position - box.centre
    nearby = (
        camera_offset[:, None, None] + length(camera_offset) * rays
    )  # From there, single precision is enough.
    origin, direction = ([along(part, axis) for axis in scaled_axes] for part in (nearby, rays))
    hit, normal = _intersect(origin, direction, radius, straight, top)
    lit = jnp.maximum(along(normal, light) * jax.lax.rsqrt(along(normal, normal) + 1e-12), 0)
    x, y = table_points(camera, rays)
    ground = (x - box.centre[0], y - box.centre[1], -box.centre[2] + 0 * x)
    shaded, _ = _intersect(
        [along(ground, axis) for axis in scaled_axes], list(light * scale), radius, straight, top
    )
    layers = [hit, hit * lit, shaded & ~hit & scene.shadows]
    samples = stacked([opacity * layer for layer in layers], 1)
    # In this order no product has to be transposed, and whole rows of the result vectorize.
    tall = (down @ samples.reshape(count, -1)).reshape(-1, count)
    return (tall @ across.T).reshape(camera.height, 3, camera.width).swapaxes(0, 1)


def _grid(outline: Array, pixels: int, count: int) -> tuple[Array, Float[Array, "pixels count"]]:
    """Return evenly spaced samples over the outline's span, and each one's weight in each pixel."""
    low, high = (jnp.clip(end, -0.5, pixels - 0.5) for end in (outline.min(), outline.max()))
    width = (high - low) / count
    places = low + (np.arange(count) + 0.5) * width
    offsets = jnp.abs(np.arange(pixels)[:, None] - places)
    return places, jnp.clip((1 + width) / 2 - offsets, 0, jnp.minimum(width, 1))


def _gaussian(pixels: int, deviation: Scalar) -> Float[Array, "pixels pixels"]:
    offsets = np.arange(pixels, dtype=np.float32) - np.arange(pixels, dtype=np.float32)[:, None]
    weights = jnp.exp(-0.5 * (offsets / deviation) ** 2)
    return weights / weights.sum(1, keepdims=True)


def _intersect(
    origin: Rays, direction: Rays, radius: Array, straight: Array, top: Array
) -> tuple[Array, Rays]:
    """Return whether infinite lines hit the shape, and its normal where they first do."""
    entries, exit_depth = [], jnp.array(jnp.inf)
    for start, slope, half in zip(origin, direction, jnp.array([1, 1, top]), strict=True):
        inverse = 1 / jnp.where(slope == 0, 1e-9, slope)
        middle, reach = -start * inverse, half * jnp.abs(inverse)
        entries.append(middle - reach)
        exit_depth = jnp.minimum(exit_depth, middle + reach)

    (x, y, z), (dx, dy, dz) = origin, direction
    flat, projection, outside = dx**2 + dy**2 + 1e-9, x * dx + y * dy, x**2 + y**2 - radius**2
    chord = jnp.sqrt(jnp.maximum(projection**2 - flat * outside, 0))
    # A line enters a capsule where it enters the ball nearest to its entry into the tube.
    z = z - jnp.clip(z - dz * (projection + chord) / flat, -straight, straight)
    steep, ball_projection = flat + dz**2, projection + z * dz
    ball_chord2 = ball_projection**2 - steep * (outside + z**2)
    curved = -(ball_projection + jnp.sqrt(jnp.maximum(ball_chord2, 0))) / steep

    entered = jnp.maximum(jnp.maximum(entries[0], entries[1]), jnp.maximum(entries[2], curved))
    hit = (ball_chord2 > 0) & (entered < jnp.minimum(exit_depth, (chord - projection) / flat))
    faces = [entries[0] >= jnp.maximum(entries[1], entries[2])]
    faces.append(~faces[0] & (entries[1] >= entries[2]))
    faces.append(~faces[0] & ~faces[1])
    is_curved = curved >= jnp.maximum(jnp.maximum(entries[0], entries[1]), entries[2])
    normal = [
        jnp.where(is_curved, start + curved * slope, -jnp.sign(slope) * face)
        for start, slope, face in zip((x, y, z), direction, faces, strict=True)
    ]
    return hit, normal
