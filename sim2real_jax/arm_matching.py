"""Calibration without markers: handing a capture to the matcher, and judging its answer."""

from dataclasses import replace

import numpy as np

from deploy.capture import Capture
from deploy.errors import Sim2RealError
from deploy.optics import Calibration
from envs_mjx.arm import load_arm
from sim2real_jax.progress import stage
from sim2real_jax.run_world import as_calibration, as_pinhole
from train.camera_match import PHOTOS, SIZE, CameraMatcher, Match

LEAST_EXPLAINED = 0.4
NO_MATCH = (
    "The simulated arm does not match the photos from any camera position. Check --robot, that "
    "each row of joints.csv belongs to its photo, and that the arm is in view."
)


def match_arm(capture: Capture, mjcf: str, *, diagnose: bool = False) -> tuple[Calibration, Match]:
    rows = capture.sample(PHOTOS)
    unplaced = Calibration(capture.intrinsics, np.zeros(3), np.eye(3))
    lens = as_pinhole(unplaced, capture.intrinsics.for_policy(SIZE))
    with stage("Matching the simulated arm to the photos"):
        joints, previous = capture.joints[rows], capture.joints[np.maximum(rows - 1, 0)]
        matcher = CameraMatcher(load_arm(mjcf), lens, capture.photos(SIZE, rows), joints, previous)
        match = matcher.find(diagnose=diagnose)
    return replace(as_calibration(match.camera), intrinsics=capture.intrinsics), match


def camera_from_arm(capture: Capture, mjcf: str) -> Calibration:
    camera, match = match_arm(capture, mjcf)
    if not match.explained >= LEAST_EXPLAINED:
        raise Sim2RealError(f"{NO_MATCH} `sim2real inspect` says more.")
    return camera
