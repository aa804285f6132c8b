"""Pictures of simulated episodes: where they succeed, their joint angles, and one of each kind."""

from itertools import islice
from pathlib import Path

import numpy as np

from envs_mjx.world import World
from sim2real_jax.heat_maps import workspace_map
from sim2real_jax.joint_angles import save_joint_angles
from sim2real_jax.pictures import captioned, save_figure, save_gif, zoomed
from train.evaluate import BATCH, moments
from train.policy import Actor
from train.scores import PUBLISHED_DISTANCES, Played

PANEL, FRAME_MS, PAUSE_FRAMES = 256, 140, 6


def save_pictures(heat_map: Path, world: World, actor: Actor, played: Played, seed: int) -> None:
    """The others go beside the heat map."""
    misses, folder = played.misses, heat_map.parent
    save_figure(heat_map, workspace_map(played.goals, misses.min(1)))
    if world.task.kinds:
        save_joint_angles(folder, played.joints[:, 1:][played.moved])
    won = misses[:, -1] <= min(PUBLISHED_DISTANCES)
    for name, episodes in (("good", np.flatnonzero(won)), ("failed", np.flatnonzero(~won))):
        for episode in episodes[:1].tolist():
            batch, lane = divmod(episode, BATCH)
            again = moments(world, actor, seed, batch * BATCH, True)
            frames = [
                np.asarray(now.seen.image)[lane]
                for now in islice(again, played.moved[episode].sum() + 1)
            ]
            pictures = [
                captioned(
                    zoomed(frame / 255, max(PANEL // len(frame), 1)), f"{100 * distance:.1f} cm"
                )
                for frame, distance in zip(frames, played.distances[episode], strict=False)
            ]
            save_gif(
                folder / f"{name}_episode.gif", pictures + pictures[-1:] * PAUSE_FRAMES, FRAME_MS
            )
