"""Taking a capture's photos. Each is saved with its joints at once, so a capture can carry on."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from deploy.camera_guard import GuardedCamera
from deploy.capture import add_photo, listed_photos
from deploy.errors import Sim2RealError
from deploy.routes import photo_tour, travel
from deploy.safety import SafeArm

SETTLE_S, SETTLE_TRIES, STILL = 0.1, 20, 3e-4


def take_photos(
    folder: Path, arm: SafeArm, camera: GuardedCamera, spots: np.ndarray, count: int
) -> Iterator[int]:
    """Photograph the tour up to its pose `count`, then go home. Yields the number taken so far."""
    done = len(listed_photos(folder))
    for number, pose in enumerate(islice(photo_tour(arm.model, spots), done, count), done):
        travel(arm, pose)
        joints = _settled_joints(arm)
        add_photo(folder, number, camera.read(joints), joints)
        yield number + 1
    travel(arm, arm.model.home)


def _settled_joints(arm: SafeArm) -> np.ndarray:
    joints = arm.joints()
    for _ in range(SETTLE_TRIES):
        time.sleep(SETTLE_S)
        before, joints = joints, arm.joints()
        if np.abs(joints - before).max() < STILL:
            return joints
    raise Sim2RealError("The arm does not come to rest. Check its mounting, or lower --speed.")
