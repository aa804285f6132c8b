"""What a policy looks at: how much its move changes when each spot of the frame is wiped out.

This needs no gradients, so it serves an exported file as well as an agent.
"""

from itertools import islice

import cv2
import numpy as np

from envs_mjx.world import World
from train.evaluate import moments
from train.policy import Actor

SPOTS_A_SIDE = 32
SPOT_SHARE, WIPE_SHARE = 1 / 32, 1 / 6  # Of the frame's side: a spot's radius, and a wipe's window.


def saliency_maps(
    world: World, actor: Actor, episodes: int, steps: list[int], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The frames at these steps, and a map for each. Steps come first, then episodes."""
    seen = list(islice(moments(world, actor, seed, 0, True), max(steps) + 1))
    images, memories, levels = (
        np.stack([np.asarray(getattr(seen[step], name))[:episodes] for step in steps])
        for name in ("images", "memory", "levels")
    )
    side = images.shape[2]
    middles = (np.arange(SPOTS_A_SIDE) + 0.5) * side / SPOTS_A_SIDE - 0.5
    apart = (np.arange(side) - middles[:, None]) / (SPOT_SHARE * side)
    spots = np.exp(-((apart[:, None, :, None] ** 2 + apart[None, :, None] ** 2) ** 2) / 4)
    spots = spots.reshape(-1, side, side, 1).astype(np.float32)
    maps = np.zeros(images.shape[:-1], np.float32)
    for at in np.ndindex(images.shape[:2]):
        wiped = cv2.medianBlur(images[at], int(WIPE_SHARE * side) | 1)
        changes = _changes(actor, images[at], wiped, spots, memories[at], levels[at])
        maps[at] = cv2.resize(changes.reshape(SPOTS_A_SIDE, -1), (side, side))
    return images, maps


def _changes(
    actor: Actor,
    image: np.ndarray,
    wiped: np.ndarray,
    spots: np.ndarray,
    memory: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray:
    spots = np.concatenate([0 * spots[:1], spots])
    images = np.round((1 - spots) * image + spots * wiped).astype(np.uint8)
    actions, memories, _ = actor.act(images, np.tile(memory, (len(images), 1)), levels[None])
    # What it commits to memory counts too: a move may be at its limit whatever the frame shows.
    parts = map(np.asarray, (actions, memories))
    return np.sum([np.abs(part[1:] - part[0]).mean(-1) for part in parts], 0)
