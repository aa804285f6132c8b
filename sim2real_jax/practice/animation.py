"""The demo's animations: a pick, or a reach as simulated, as translated and in the cell."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array

from envs_mjx.env import World
from envs_mjx.randomization.props import Prop
from envs_mjx.rendering.props import with_prop
from envs_mjx.rendering.ray_casting import render
from sim2real_jax.practice.cell import Moment, PracticeCell
from sim2real_jax.reports.images import captioned, save_gif, zoomed

PANEL, FRAME_MS = 256, 110
TITLES = ("simulated", "translated", "cell")
PAUSE_FRAMES, CLOSING_FRAMES = 5, 4
OVER_PART = 0.07  # Metres over its centre at which a close-up is aimed.


def save_animation(
    file: Path, world: World, joints: np.ndarray, targets: Prop, seen: np.ndarray
) -> None:
    """Write a GIF with one frame for each pose, target and uint8 camera image in `seen`."""
    views = [*map(np.asarray, _render(world, np.float32(joints), targets)), seen / 255]
    zoom = PANEL // seen.shape[1]
    rows = (
        [captioned(zoomed(image, zoom), title) for image in view]
        for view, title in zip(views, TITLES, strict=True)
    )
    save_gif(file, [np.hstack(panels) for panels in zip(*rows, strict=True)], FRAME_MS)


def save_picks(file: Path, cell: PracticeCell, films: list[list[Moment]]) -> None:
    """Write a GIF of each film: the camera's view, and beside it a close-up of the part."""
    pictures = []
    for film in films:
        for moment in _with_closing(film):
            whole = cell.picture(moment)
            near = close_up(cell, moment, film[0], len(whole))
            panels = (whole, "the camera"), (near, "close up")
            pictures.append(np.hstack([captioned(zoomed(x, 1), title) for x, title in panels]))
        pictures += pictures[-1:] * PAUSE_FRAMES
    save_gif(file, pictures, FRAME_MS)


def close_up(cell: PracticeCell, moment: Moment, first: Moment, side: int) -> np.ndarray:
    """Return a close-up of where the part lay at first, with room to lift it."""
    return cell.close_up(moment, np.add(first.props[0].box.centre, [0, 0, OVER_PART]), side)


def _with_closing(film: list[Moment]) -> Iterator[Moment]:
    """Fill in the fingers' motion, which takes the cell no time."""
    for before, moment in pairwise([film[0], *film]):
        frames = CLOSING_FRAMES if np.array_equal(before.joints, moment.joints) else 1
        for opening in np.linspace(before.opening or 0, moment.opening or 0, frames + 1)[1:]:
            yield moment._replace(opening=float(opening))


@jax.jit
def _render(world: World, joints: Array, targets: Prop) -> tuple[Array, Array]:
    renderer = world.renderer
    shapes = jax.vmap(renderer.scene.arm.pose)(joints).shapes
    draw = jax.vmap(render, (None, 0))
    simulated = draw(renderer.scene, shapes)
    translated = simulated.replace(image=renderer.translated(lambda s: draw(s, shapes).image))
    add_target = jax.vmap(with_prop, (None, 0, 0))
    return add_target(renderer.scene, simulated, targets), add_target(
        renderer.scene, translated, targets
    )
