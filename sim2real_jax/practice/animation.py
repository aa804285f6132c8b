"""An animation of the same moves as simulated, as translated and as the cell's camera saw them."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array

from envs_mjx.arrays import resized
from envs_mjx.collision import Box
from envs_mjx.render_box import paint_box
from sim2real_jax.pictures import captioned, save_gif, zoomed
from train.pairs import draw
from train.rollout import World

PANEL, FRAME_MS = 256, 110
TITLES = ("simulated", "translated", "cell")


def save_animation(
    file: Path, world: World, joints: np.ndarray, targets: Box, seen: np.ndarray
) -> None:
    """One picture for each pose, target and uint8 policy image."""
    views = [*map(np.asarray, _draw(world, np.float32(joints), targets)), seen / 255]
    zoom = PANEL // seen.shape[1]
    rows = (
        [captioned(zoomed(image, zoom), title) for image in view]
        for view, title in zip(views, TITLES, strict=True)
    )
    save_gif(file, [np.hstack(panels) for panels in zip(*rows, strict=True)], FRAME_MS)


@jax.jit
def _draw(world: World, joints: Array, targets: Box) -> tuple[Array, Array]:
    scene, colour = world.scene, jax.numpy.asarray(world.randomization.target_colour)
    plain = translated = draw(scene, joints)[1]
    if world.generator is not None:
        fine = plain if world.fine is None else draw(world.fine, joints)[1]
        translated = plain.replace(image=resized(world.generator(fine.image), scene.camera.width))
    add_target = jax.vmap(lambda frame, target: paint_box(scene, frame, target, colour, 1.0)[0])
    return add_target(plain, targets), add_target(translated, targets)
