"""An animation of the same moves as simulated, as translated and as the cell's camera saw them."""

from pathlib import Path

import cv2
import jax
import numpy as np
from jaxtyping import Array
from PIL import Image

from envs_mjx.collision import Box
from envs_mjx.render import render
from envs_mjx.render_box import paint_box
from sim2real_jax.translator_stage import zoomed
from train.rollout import World

PANEL, FRAME_MS = 256, 110
TITLES = ("simulated", "translated", "cell")


def save_animation(
    file: Path, world: World, joints: np.ndarray, targets: Box, seen: np.ndarray
) -> None:
    """One picture for each pose, target and uint8 policy image."""
    views = [*map(np.asarray, _draw(world, np.float32(joints), targets)), seen / 255]
    pictures = []
    for moment in zip(*views, strict=True):
        panels = [zoomed(view, PANEL // len(view)) for view in moment]
        for panel, title in zip(panels, TITLES, strict=True):
            cv2.rectangle(panel, (0, len(panel) - 24), (104, len(panel)), (0, 0, 0), cv2.FILLED)
            cv2.putText(
                panel, title, (6, len(panel) - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255,) * 3
            )
        pictures.append(Image.fromarray(np.hstack(panels)))
    pictures[0].save(file, save_all=True, append_images=pictures[1:], duration=FRAME_MS, loop=0)


@jax.jit
def _draw(world: World, joints: Array, targets: Box) -> tuple[Array, Array]:
    scene, colour = world.scene, jax.numpy.asarray(world.randomization.target_colour)
    plain = jax.vmap(lambda pose: render(scene, scene.arm.pose(pose).shapes))(joints)
    translated = (
        plain if world.generator is None else plain.replace(image=world.generator(plain.image))
    )
    add_target = jax.vmap(lambda frame, target: paint_box(scene, frame, target, colour, 1.0)[0])
    return add_target(plain, targets), add_target(translated, targets)
