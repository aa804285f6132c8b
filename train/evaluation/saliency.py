"""Occlusion saliency: how much a policy's output changes when each spot of a frame is blurred.

It needs no gradients, so it works on an exported file as well as on an agent.
"""

from itertools import islice

import cv2
import jax
import numpy as np

from envs_mjx.env import World
from envs_mjx.tasks.types import Observation
from train.evaluation.episodes import iterate_timesteps
from train.rl.actor import Actor

SPOTS_A_SIDE = 32
# A spot's radius and the median blur's window, as fractions of the frame's height.
SPOT_FRACTION, BLUR_FRACTION = 1 / 32, 1 / 6


def saliency_maps(
    world: World, actor: Actor, episodes: int, steps: list[int], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames at these steps and their saliency maps, with axes (step, episode)."""
    played = islice(iterate_timesteps(world, actor, seed, 0, True), max(steps) + 1)
    shown = {
        step: jax.device_get((now.seen, now.memory, now.action_bins))
        for step, now in enumerate(played)
        if step in steps
    }
    given = jax.tree.map(lambda *each: np.stack(each)[:, :episodes], *map(shown.get, steps))
    images = given[0].image
    maps = np.zeros(images.shape[:-1], np.float32)
    for at in np.ndindex(images.shape[:2]):
        changes = _output_changes(actor, *jax.tree.map(lambda leaf, at=at: leaf[at], given))
        maps[at] = cv2.resize(changes, maps[at].shape[::-1])
    return images, maps


def _output_changes(
    actor: Actor, seen: Observation, memory: np.ndarray, action_bins: np.ndarray
) -> np.ndarray:
    """Return the change for each spot. A batch is the untouched frame and one row of spots."""
    image, count = np.asarray(seen.image), SPOTS_A_SIDE + 1
    to_blurred = cv2.medianBlur(image, int(BLUR_FRACTION * len(image)) | 1) - image.astype(
        np.float32
    )

    def spots(size: int) -> np.ndarray:
        middles = (np.arange(SPOTS_A_SIDE) + 0.5) * size / SPOTS_A_SIDE - 0.5
        apart = (np.arange(size) - middles[:, None]) / (SPOT_FRACTION * len(image))
        return np.exp(-(apart**2) / 4).astype(np.float32)

    across, rows = np.pad(spots(image.shape[1]), ((1, 0), (0, 0))), []
    same, memories = jax.tree.map(lambda leaf: np.stack([leaf] * count), (seen, memory))
    for down in spots(len(image)):
        images, near = np.repeat(image[None], count, 0), down > 0.002
        amounts = (across[:, None] * down[near, None])[..., None]
        images[:, near] = np.round(image[near] + amounts * to_blurred[near])
        action, following = actor.act(same.replace(image=images), memories, action_bins[None])  # type: ignore[arg-type]
        # Count the memory or the target estimate too, since the move may be saturated.
        taken = [following] if action.target is None else [action.target, action.target_seen]
        parts = (np.asarray(part, np.float32).reshape(count, -1) for part in (action.move, *taken))
        rows.append(np.sum([np.abs(part[1:] - part[0]).mean(-1) for part in parts], 0))
    return np.array(rows)
