"""Running perception on a view of the table, to get sightings in the robot's base frame."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from envs_mjx.arrays import Channels, Flag, Plane, Vector, length, materialize, stacked
from envs_mjx.rendering.camera import UP
from envs_mjx.rendering.silhouette import Silhouette
from envs_mjx.robots.workspace import Workspace
from nets.policy.perception import (
    ARM_EDGE,
    CELL,
    DARK,
    RIM,
    Location,
    Patches,
    Perception,
    unmix_colours,
)
from nets.policy.tracker import Sightings
from train.perception.view import WORKSPACE_MARGIN, View

PROPOSALS = 6  # Besides the tracked position. A large object can take up several.
NO_OBJECT = -100.0  # The logit of a rejected detection.
MIN_ERROR = 0.001  # Metres.
OCCLUSION_RADIUS = 0.02  # Metres from a target's centre within which the arm hides much of it.
ON_ARM, FINGERS_BEHIND = 0.008, 0.08
# The second pass averages two patches a pixel apart, whose errors partly cancel.
SHIFTS = np.array([[-0.5, -0.5], [0.5, 0.5]], np.float32)


def detect(
    perception: Perception,
    view: View,
    area: Workspace,
    image: Channels,
    arm: Silhouette,
    tracked: Vector,
) -> Sightings:
    """Return a sighting for each proposal and for the `tracked` position.

    `view.in_frame` marks the pixels of `image` that the camera saw.
    """
    distances = jnp.where(
        view.in_frame > 0, arm.distances(jnp.zeros(2), image.shape[1:]), -ARM_EDGE
    )
    image = materialize(
        jnp.where(view.in_frame > 0, _match_exposure(image, view.empty, distances), view.empty)
    )
    logits = perception.proposer(Patches(image[None], view.empty[None], distances[None]))[0]
    peaks = _peaks(jnp.where(view.in_workspace > 0, logits, NO_OBJECT), view.unit)
    planes = jnp.concatenate([image, view.empty, distances[None]]).reshape(7, -1)
    within = np.arange(view.patch)[:, None] * view.camera.width + np.arange(view.patch)

    def locate(middles: Array) -> Location:
        """Run the locator on patches at these pixels, and return positions in view pixels."""
        corners = view.patch_corners(middles)
        first = (corners[:, 1] * view.camera.width + corners[:, 0]).astype(jnp.int32)
        crops = jnp.take(planes, first[:, None, None] + within.astype(np.int32), 1, mode="clip")
        crops = materialize(crops.transpose(1, 0, 2, 3))
        patches = Patches(crops[:, :3], crops[:, 3:6], crops[:, 6])
        out = locate_in_patches(perception, patches, view.places(corners))
        centre, foot = (view.middles(corners) + view.unit * each for each in (out.centre, out.foot))
        return out.replace(centre=centre, foot=foot)

    coarse = locate(jnp.concatenate([peaks, view.camera.project(tracked)[None]]))
    fine = locate((coarse.centre[:, None] + SHIFTS).reshape(-1, 2))
    mean = jax.tree.map(lambda x: jnp.mean(x.reshape(-1, len(SHIFTS), *x.shape[1:]), 1), fine)
    found = _to_base_frame(view, area, mean)
    # Fingers can look like a small, pale object.
    x, y = mean.centre[:, 0], mean.centre[:, 1]
    on_arm = arm.distance(x, y, view.camera.depth(found.centre) + FINGERS_BEHIND) < ON_ARM
    return found.replace(logit=jnp.where(on_arm, NO_OBJECT, found.logit))


def locate_in_patches(perception: Perception, patches: Patches, places: Array) -> Location:
    planes, colours = unmix_colours(patches)
    return perception.locator(stacked(planes, 1), colours, places)


def is_hidden(view: View, arm: Silhouette, centre: Vector) -> Flag:
    """Return whether the arm occludes a target at this position."""
    pixel = view.camera.project(centre)
    return arm.distance(pixel[:1], pixel[1:], view.camera.depth(centre))[0] < OCCLUSION_RADIUS


def _match_exposure(image: Channels, empty: Channels, arm: Plane) -> Channels:
    """Return the image at the empty cell's exposure and white balance."""
    sparse = np.s_[..., ::CELL, ::CELL]
    change = jnp.log((image[sparse] + DARK) / (empty[sparse] + DARK))
    log_gain, weights = jnp.zeros(()), jnp.where(arm[sparse] > 0.02, 1.0, 1e-3)
    for scale in (1.0, 0.15, 0.08):  # Objects and shadows count for less each time.
        residual = jnp.mean(jnp.abs(change - log_gain), 0) / scale
        robust = weights / (1 + jnp.square(residual * residual))
        log_gain = jnp.sum(robust * change, (1, 2), keepdims=True) / jnp.sum(robust)
    return jnp.maximum((image + DARK) * jnp.exp(-log_gain) - DARK, 0.0)


def _peaks(logits: Float[Array, "rows columns"], radius: float) -> Float[Array, "proposals 2"]:
    """Return the pixels of the best grid cells, by non-maximum suppression within `radius`."""
    cells = np.indices(logits.shape)[::-1].reshape(2, -1).astype(np.float32)
    pixels, scores, found = (cells + RIM + 0.5) * CELL - 0.5, logits.reshape(-1), []
    for _ in range(PROPOSALS):
        found.append(jnp.take(pixels, jnp.argmax(scores), 1))
        squares = jnp.sum(jnp.square(pixels - found[-1][:, None]), 0)
        scores = jnp.where(squares < radius**2, 2 * NO_OBJECT, scores)
    return jnp.stack(found)


def _to_base_frame(view: View, area: Workspace, located: Location) -> Sightings:
    """Convert pixels to metres, and reject what is outside the frame or the workspace."""
    camera = view.camera
    foot = camera.at_height(located.foot, jnp.zeros(()))
    rise = camera.project(foot + 0.03 * UP) - located.foot
    height = 0.03 * jnp.sum((located.centre - located.foot) * rise, -1) / jnp.sum(rise * rise, -1)
    centre = jnp.concatenate([foot[:, :2], jnp.clip(height, 0.005, 0.1)[:, None]], -1)
    # Seen at a slant, a pixel is longer on the table than it is wide.
    pixel = jnp.square(length(foot - camera.position)) / camera.position[2] / camera.focal[1]
    error = jnp.maximum(jnp.exp(located.log_error) * view.unit * pixel, MIN_ERROR)
    radius, spot = length(foot[:, :2]), foot[:, :2]
    in_box = jnp.minimum(jnp.min(spot - area.low, -1), jnp.min(area.high - spot, -1))
    in_ring = jnp.minimum(radius - area.inner_radius, area.outer_radius - radius)
    # An object that the frame's edge cuts off would be located wrongly.
    x, y = (jnp.clip(located.foot[:, n], 0.0, view.size[n] - 1).astype(jnp.int32) for n in (0, 1))
    in_frame = jnp.take(view.in_frame.reshape(-1), y * camera.width + x, 0, mode="clip") > 0
    inside = in_frame & (jnp.minimum(in_box, in_ring) > -WORKSPACE_MARGIN)
    return Sightings(centre, jnp.where(inside, located.logit, NO_OBJECT), error, located.heading)
