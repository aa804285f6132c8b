"""All that is fixed while an arm is drawn: camera, light, colours and backdrop."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from envs_mjx.arm import Arm
from envs_mjx.arrays import Image, Scalar, Vector
from envs_mjx.camera import Pinhole, orbit_camera

GROUND = (0.1, 0.55, 0.2)
SKY = (0.6, 0.6, 0.6)
LOWEST_LIGHT_DEGREES = 35.0  # Windows leave room for the shadow of a light this low.
LARGEST_TARGET = 1.25  # And for a target this much larger than its nominal size.
SAMPLED_POSES = 2000


class Scene(struct.PyTreeNode):
    camera: Pinhole
    light: Vector  # Unit vector towards the light.
    shadow: Scalar  # Share of the ground's brightness that a shadow takes.
    colours: Float[Array, "shapes 3"]
    backdrop: Image
    arm: Arm = struct.field(pytree_node=False)
    shadows: bool = struct.field(pytree_node=False)
    # Each shape is traced only inside a square of this many pixels around it.
    windows: tuple[int, ...] = struct.field(pytree_node=False)
    target_window: int = struct.field(pytree_node=False)


def published_camera(arm: Arm, size: int = 64) -> Pinhole:
    side = arm.workspace.camera_side_degrees
    return orbit_camera(side_degrees=side, width=size, height=size)


def plain_scene(
    arm: Arm, camera: Pinhole, *, shadows: bool = True, target_size: float = 0.06
) -> Scene:
    """The arm on green ground under a grey sky. Call it outside `jit`: it fixes array sizes."""
    looks_down = np.asarray(jax.jit(Pinhole.pixel_rays)(camera))[2, ..., None] < 0
    light = np.asarray(camera.position) * [0.3, 0.3, 0] + [0, 0, 1.5]
    return Scene(
        camera=camera,
        light=jnp.asarray(light / np.linalg.norm(light)),
        shadow=jnp.asarray(np.float32(0.4)),
        colours=jnp.asarray(arm.colours),
        backdrop=jnp.asarray(np.where(looks_down, GROUND, SKY)),
        arm=arm,
        shadows=shadows,
        windows=_arm_windows(arm, camera),
        target_window=_target_window(arm, camera, target_size),
    )


def _arm_windows(arm: Arm, camera: Pinhole) -> tuple[int, ...]:
    data = mujoco.MjData(arm.model)
    middles = []
    for joints in np.random.default_rng(0).uniform(
        arm.low, arm.high, (SAMPLED_POSES, data.qpos.size)
    ):
        data.qpos = joints
        mujoco.mj_kinematics(arm.model, data)
        middles.append(data.geom_xpos.copy())
    by_shape = zip(np.swapaxes(middles, 0, 1), arm.model.geom_rbound, strict=True)
    return tuple(window_for(camera, places, radius) for places, radius in by_shape)


def _target_window(arm: Arm, camera: Pinhole, size: float) -> int:
    shadow_length = 1 / np.tan(np.radians(LOWEST_LIGHT_DEGREES))
    radius = LARGEST_TARGET * size * np.hypot(np.sqrt(2) + shadow_length, 1) / 2
    return window_for(camera, np.pad(arm.workspace.spots, ((0, 0), (0, 1))), radius)


def window_for(camera: Pinhole, middles: np.ndarray, radius: float) -> int:
    """The side, in pixels, of a square that holds a ball of this radius at any of these places."""
    whole = max(camera.width, camera.height)
    seen = (middles - np.asarray(camera.position)) @ np.asarray(camera.rotation).T
    sideways, ahead = np.abs(seen[:, :2]), seen[:, 2:]
    if ahead.min() < 2 * radius:
        return whole
    bearing, half_angle = np.arctan2(sideways, ahead), np.arcsin(radius / np.hypot(sideways, ahead))
    outer_edge = np.tan(np.minimum(bearing + half_angle, 1.5)) - np.tan(bearing)
    pixels = 2 * np.max(outer_edge * np.asarray(camera.focal)) + 2
    return min(8 * int(np.ceil(max(pixels, 16) / 8)), whole)  # Shorter rows do not vectorize.
