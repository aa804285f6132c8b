"""Fitting the camera, and what else may be off, by drawing the arm until it matches the photos.

A photo is modelled as the empty cell, shaded, with the drawn arm over it in linearly mapped
colours. Those parts are solved in closed form, and the geometry by Gauss-Newton.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation
from jaxtyping import Array, Float

from envs_mjx.arm import Arm
from envs_mjx.camera import Pinhole
from envs_mjx.render import render
from envs_mjx.scene import Scene, plain_scene
from train.camera_search import rough_camera
from train.pairs import match_light

SIZE, PHOTOS = 128, 64
PIVOT = np.array([0.0, 0.0, 0.25], np.float32)  # Turning about the arm hardly shifts it.
POOLS = (8,) * 4 + (4,) * 4 + (2,) * 3 + (1,) * 5
OUTLIER = 0.06  # Differences larger than this count for less.

# Each unknown's place in the vector, and a change of it that moves the arm a fraction of a pixel.
TURN, SHIFT, THICKNESS = slice(0, 3), slice(3, 6), slice(6, 7)
ZOOM, LAG, OFFSETS = slice(7, 8), slice(8, 9), slice(9, None)
CAMERA_NUDGES = (0.015, 0.015, 0.015, 0.004, 0.004, 0.025, 0.05)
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
        nudges = np.pad(np.float32(CAMERA_NUDGES), (0, len(unknowns) - len(CAMERA_NUDGES)))

        for number, pool in enumerate(POOLS):
            if number == len(POOLS) // 2:
                mask = np.asarray(self._draw(scene, unknowns)[..., 3])
                lit = match_light(
                    scene.replace(camera=_moved(camera, unknowns)), shapes, self._photos, mask
                )
                scene = scene.replace(light=lit.light)
            unknowns, explained = self._improve(scene, unknowns, nudges, pool)
        found = _moved(camera, unknowns)
        if diagnose:
            # Joint 1's offset is a turn of the camera, and the last joint's hardly shows.
            nudges[ZOOM], nudges[LAG], nudges[OFFSETS][1:-1] = ZOOM_NUDGE, LAG_NUDGE, OFFSET_NUDGE
            for pool in POOLS[4::2]:
                unknowns, _ = self._improve(scene, unknowns, nudges, pool)
        zoom, lag = float(np.exp(unknowns[ZOOM][0])), float(unknowns[LAG][0])
        return Match(found, explained, zoom, lag, unknowns[OFFSETS])

    def _draw(self, scene: Scene, unknowns: np.ndarray) -> Array:
        return _layers(scene, unknowns, self._joints, self._previous)

    def _improve(
        self, scene: Scene, unknowns: np.ndarray, nudges: np.ndarray, pool: int
    ) -> tuple[np.ndarray, float]:
        layers = self._draw(scene, unknowns)
        empty, colours, explained = _fit_look(layers, self._photos)

        def misses(layers: Array) -> np.ndarray:
            return np.asarray(_misses(layers, self._photos, empty, colours, pool))

        now, steps = misses(layers), np.diag(nudges)[nudges > 0]
        changes = (
            np.stack(
                [
                    misses(self._draw(scene, unknowns + step))
                    - misses(self._draw(scene, unknowns - step))
                    for step in steps
                ]
            )
            / 2
        )
        weighted = changes / (1 + (now / OUTLIER) ** 2)
        normal = np.float64(weighted @ changes.T)
        amounts = np.linalg.solve(
            normal + 1e-4 * np.diag(np.diag(normal)) + 1e-9 * np.eye(len(normal)), weighted @ now
        )
        return np.float32(unknowns - np.clip(OVERSHOOT * amounts, -8, 8) @ steps), float(explained)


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
def _layers(
    scene: Scene, unknowns: Array, joints: Array, previous: Array
) -> Float[Array, "photos size size 5"]:
    """The arm's colour on black, its mask, and its shadow."""
    scene = scene.replace(camera=_moved(scene.camera, unknowns))

    def draw(joints: Array) -> Array:
        shapes = scene.arm.pose(joints).shapes
        frame = render(scene, shapes.replace(radius=shapes.radius * (1 + unknowns[THICKNESS])))
        return jnp.dstack([frame.image, frame.mask, frame.shadow * (1 - frame.mask)])

    return jax.vmap(draw)(joints + unknowns[LAG] * (previous - joints) + unknowns[OFFSETS])


@jax.jit
def _fit_look(layers: Array, photos: Array) -> tuple[Array, Array, Array]:
    free = (1 - layers[..., 3:4]) ** 4 * (1 - 0.9 * layers[..., 4:]) + 1e-4
    empty = jnp.sum(free * photos, 0) / free.sum(0)
    rest, flat = (photos - empty * (1 - layers[..., 3:4])).reshape(-1, 3), layers.reshape(-1, 5)
    with jax.default_matmul_precision("highest"):
        colours = jnp.linalg.solve(flat.T @ flat + jnp.eye(5), flat.T @ rest)
    return empty, colours, 1 - jnp.mean((rest - flat @ colours) ** 2) / photos.var(0).mean()


@partial(jax.jit, static_argnums=4)
def _misses(layers: Array, photos: Array, empty: Array, colours: Array, pool: int) -> Array:
    misses = empty * (1 - layers[..., 3:4]) + layers @ colours - photos
    return (
        misses.reshape(len(photos), SIZE // pool, pool, SIZE // pool, pool, 3).mean((2, 4)).ravel()
    )
