"""Milliseconds from a 1280x720 frame to a checked command, on one core.

    taskset -c 0 uv run python scripts/benchmarks/control_loop.py POLICY PHOTO

It times the whole of the real loop, from the camera handing over a frame to the driver being
given a move: frame checks, shrinking, the network, the episode's log and the path check.
"""

import tempfile
import time
from pathlib import Path

import cv2
import mujoco
import numpy as np
import tyro

import sim2real_jax as s2r


class Stopwatch(s2r.Robot, s2r.Camera):
    """An arm that moves at once, and a camera that replays one photo with new noise."""

    def __init__(self, photo: np.ndarray, joints: np.ndarray) -> None:
        self.photo, self.pose, self.times = photo, joints, list[float]()
        self.handed_over: float | None = None

    def read(self) -> np.ndarray:
        frame = self.photo.copy()
        frame[0, 0] = np.random.default_rng().integers(0, 255, 3)
        self.handed_over = time.perf_counter()
        return frame

    def expect(self, scene: str) -> None:
        self.handed_over = None

    def joints(self) -> np.ndarray:
        return self.pose

    def move_to(self, joints: np.ndarray, seconds: float) -> None:
        if self.handed_over:
            self.times.append(time.perf_counter() - self.handed_over)
        self.pose, self.handed_over = joints, None

    def stop(self) -> None:
        pass


def main(policy: Path, photo: Path, /, episodes: int = 60) -> None:
    """`photo` is a 16:9 photo of the policy's cell with the arm at home, such as markers.jpg."""
    loaded = s2r.Policy(policy)
    frame = cv2.resize(cv2.imread(str(photo))[..., ::-1], (1280, 720))
    rig = Stopwatch(
        frame, np.array(mujoco.MjModel.from_xml_string(loaded.info.mjcf).key("home").qpos)
    )
    with tempfile.TemporaryDirectory() as logs:
        list(s2r.reach_many(loaded, rig, rig, episodes, safety=s2r.Safety(yes=True), logs=logs))
    median, tail = 1000 * np.percentile(rig.times, [50, 99])
    print(f"{len(rig.times)} steps: median {median:.2f} ms, 99th percentile {tail:.2f} ms")


if __name__ == "__main__":
    tyro.cli(main)
