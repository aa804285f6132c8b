"""An animation of the same moves as simulated, as translated and as the cell's camera saw them."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array

from envs_mjx.props import Prop
from envs_mjx.render_props import with_prop
from envs_mjx.world import World
from sim2real_jax.pictures import captioned, save_gif, zoomed
from train.pairs import draw

PANEL, FRAME_MS = 256, 110
TITLES = ("simulated", "translated", "cell")


def save_animation(
    file: Path, world: World, joints: np.ndarray, targets: Prop, seen: np.ndarray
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
def _draw(world: World, joints: Array, targets: Prop) -> tuple[Array, Array]:
    studio = world.studio
    plain = draw(studio.scene, joints)[1]
    translated = plain.replace(image=studio.translated(lambda scene: draw(scene, joints)[1].image))
    add_target = jax.vmap(with_prop, (None, 0, 0))
    return add_target(studio.scene, plain, targets), add_target(studio.scene, translated, targets)
