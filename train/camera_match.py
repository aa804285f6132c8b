"""Fitting the camera, and what else may be off, by drawing the arm until it matches the photos.

A photo is modelled as the empty cell, shaded, with the drawn arm over it in linearly mapped
colours. Those parts are solved in closed form, and the geometry by Gauss-Newton.
"""

from dataclasses import dataclass

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation
from jaxtyping import Array

from envs_mjx.arm import Arm
from envs_mjx.arrays import length
from envs_mjx.camera import Pinhole
from envs_mjx.render import Frame, render
from envs_mjx.scene import Scene, plain_scene
from train.camera_search import rough_camera
from train.pairs import match_light

SIZE, PHOTOS = 120, 96
PIVOT = np.array([0.0, 0.0, 0.25], np.float32)  # Turning about the arm hardly shifts it.
POOLS = (8, 4, 2, 1)  # Coarse to fine.
MOST_STEPS, SETTLED = 12, 0.1
HOPELESS = 0.15  # With less than this explained, finer steps are not worth their time.
OUTLIER = 0.06  # Differences larger than this count for less.

# Each unknown's place in the vector, and a change of it that moves the arm a fraction of a pixel.
TURN, SHIFT, THICKNESS, LIGHT = slice(0, 3), slice(3, 6), slice(6, 7), slice(7, 9)
ZOOM, LAG, OFFSETS = slice(9, 10), slice(10, 11), slice(11, None)
CAMERA_NUDGES = (0.015, 0.015, 0.015, 0.004, 0.004, 0.025, 0.05, 0.02, 0.02)
ZOOM_NUDGE, LAG_NUDGE, OFFSET_NUDGE = 0.05, 0.01, 0.02
OVERSHOOT = 1.5  # The look, held fixed within a step, was fitted to the old pose and drags on it.


@dataclass(frozen=True)
class Match:
    camera: Pinhole
    explained: float  # Share of the photos' variation that the drawn arm accounts for.
    zoom: float  # The true focal length over the stated one.
    lag: float  # How far the photos trail their angles, as a share of the way from the last ones.
    offsets: np.ndarray  # Radians to add to each joint.


class CameraMatcher:
    """`photos` are uint8 of SIZE, and `previous` has the joints of the photo before each."""

    def __init__(
        self, arm: Arm, lens: Pinhole, photos: np.ndarray, joints: np.ndarray, previous: np.ndarray
    ) -> None:
        real = photos.astype(np.float32) / 255
        grey = real.sum(-1) + 0.01
        self._photos = real / np.median(grey / np.median(grey, 0), (1, 2))[:, None, None, None]
        self._arm, self._lens = arm, lens
        self._joints, self._previous = np.float32(joints), np.float32(previous)

    def find(self, *, diagnose: bool = False) -> Match:
        """The camera, from nothing. With `diagnose`, the lens, lag and joints are fitted too."""
        arm = self._arm
        shapes = jax.device_get(jax.jit(jax.vmap(arm.pose))(self._joints).shapes)
        camera = rough_camera(self._lens, arm.workspace.camera_side_degrees, shapes, self._photos)
        scene = plain_scene(arm, camera)
        scene = scene.replace(backdrop=np.zeros_like(scene.backdrop))
        unknowns = np.zeros(LAG.stop + arm.joint_count, np.float32)
        nudges = np.pad(
            np.array(CAMERA_NUDGES, np.float32), (0, len(unknowns) - len(CAMERA_NUDGES))
        )

        for pool in POOLS:
            if pool in POOLS[:2]:  # A search over all lights, which small steps then refine.
                mask = np.asarray(self._draw(scene, unknowns).mask)
                near = scene.replace(camera=_moved(camera, unknowns))
                light = np.asarray(match_light(near, shapes, self._photos, mask).light)
                unknowns[LIGHT] = light[:2] / light[2]
            unknowns, explained = self._settle(scene, unknowns, nudges, pool)
            if pool == POOLS[1] and explained < HOPELESS:
                break
        found = _moved(camera, unknowns)
        if diagnose and explained >= HOPELESS:
            # Joint 1's offset is a turn of the camera, and the last joint's hardly shows.
            nudges[ZOOM], nudges[LAG], nudges[OFFSETS][1:-1] = ZOOM_NUDGE, LAG_NUDGE, OFFSET_NUDGE
            unknowns, _ = self._settle(scene, unknowns, nudges, POOLS[2])
        zoom, lag = float(np.exp(unknowns[ZOOM][0])), float(unknowns[LAG][0])
        return Match(found, explained, zoom, lag, unknowns[OFFSETS])

    def _draw(self, scene: Scene, unknowns: np.ndarray) -> Frame:
        return _layers(scene, unknowns, self._joints, self._previous)

    def _settle(
        self, scene: Scene, unknowns: np.ndarray, nudges: np.ndarray, pool: int
    ) -> tuple[np.ndarray, float]:
        history = [unknowns]
        for number in range(MOST_STEPS):
            # Nudging each way in turn cancels the bias of one-sided differences.
            unknowns, explained = self._improve(scene, history[-1], nudges * (-1) ** number, pool)
            history.append(unknowns)
            if number and np.all(np.abs(unknowns - history[-3]) <= 2 * SETTLED * pool * nudges):
                break
        return (history[-1] + history[-2]) / 2, explained

    def _improve(
        self, scene: Scene, unknowns: np.ndarray, nudges: np.ndarray, pool: int
    ) -> tuple[np.ndarray, float]:
        layers = self._draw(scene, unknowns)
        empty, colours, explained = _fit_look(layers, self._photos)

        def misses(layers: Frame) -> np.ndarray:
            strip = np.asarray(_misses(layers, self._photos, empty, colours)).reshape(-1, SIZE, 3)
            return cv2.resize(strip, None, None, 1 / pool, 1 / pool, cv2.INTER_AREA).ravel()

        now, steps = misses(layers), np.diag(nudges)[nudges != 0]
        changes = np.stack([misses(self._draw(scene, unknowns + step)) - now for step in steps])
        weighted = changes / (1 + (now / OUTLIER) ** 2)
        normal = (weighted @ changes.T).astype(float)
        amounts = np.linalg.solve(
            normal + 1e-4 * np.diag(np.diag(normal)) + 1e-9 * np.eye(len(normal)), weighted @ now
        )
        improved = unknowns - np.clip(OVERSHOOT * amounts, -8, 8) @ steps
        return improved.astype(np.float32), float(explained)


@jax.jit
def _moved(camera: Pinhole, unknowns: Array) -> Pinhole:
    with jax.default_matmul_precision("highest"):
        turn = Rotation.from_rotvec(unknowns[TURN]).as_matrix()
        rotation, zoom = turn @ camera.rotation, jnp.exp(unknowns[ZOOM])
        # Zooming backs off as well, so that it changes the perspective and not the arm's size.
        pivot = (
            (camera.rotation @ (PIVOT - camera.position) + unknowns[SHIFT]).at[2:].multiply(zoom)
        )
        return camera.replace(
            position=PIVOT - pivot @ rotation, rotation=rotation, focal=camera.focal * zoom
        )


@jax.jit
def _layers(scene: Scene, unknowns: Array, joints: Array, previous: Array) -> Frame:
    """The arm on black in each photo's pose."""
    light = jnp.append(unknowns[LIGHT], 1)
    scene = scene.replace(camera=_moved(scene.camera, unknowns), light=light / length(light))

    def draw(joints: Array) -> Frame:
        shapes = scene.arm.pose(joints).shapes
        frame = render(scene, shapes.replace(radius=shapes.radius * (1 + unknowns[THICKNESS])))
        return frame.replace(shadow=frame.shadow * (1 - frame.mask))

    return jax.vmap(draw)(joints + unknowns[LAG] * (previous - joints) + unknowns[OFFSETS])


def _features(layers: Frame) -> list[Array]:
    return [*jnp.moveaxis(layers.image, -1, 0), layers.mask, layers.shadow]


@jax.jit
def _fit_look(layers: Frame, photos: Array) -> tuple[Array, Array, Array]:
    """The empty cell, the colour that each feature adds, and the share of variation explained."""
    free = ((1 - layers.mask) ** 4 * (1 - 0.9 * layers.shadow) + 1e-4)[..., None]
    empty = jnp.sum(free * photos, 0) / free.sum(0)
    rest = (photos - empty * (1 - layers.mask[..., None])).reshape(-1, 3)
    flat = jnp.stack(_features(layers)).reshape(-1, len(rest))
    with jax.default_matmul_precision("highest"):
        colours = jnp.linalg.solve(flat @ flat.T + jnp.eye(len(flat)), flat @ rest)
    return empty, colours, 1 - jnp.mean((rest - flat.T @ colours) ** 2) / photos.var(0).mean()


@jax.jit
def _misses(layers: Frame, photos: Array, empty: Array, colours: Array) -> Array:
    added = (
        plane[..., None] * colour for plane, colour in zip(_features(layers), colours, strict=True)
    )
    return empty * (1 - layers.mask[..., None]) + sum(added) - photos
