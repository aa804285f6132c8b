"""A camera's intrinsics and pose, and the square of its frame that a policy sees."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import cv2
import numpy as np

SHAPE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Intrinsics:
    """In pixels, as OpenCV defines them: whole numbers are the middles of pixels."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def centred(cls, frame: np.ndarray, field_of_view_degrees: float) -> "Intrinsics":
        """An ideal lens for frames of this size, with this angle from top to bottom."""
        height, width = frame.shape[:2]
        focal = float(height / 2 / np.tan(np.radians(field_of_view_degrees) / 2))
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def has_shape_of(self, frame: np.ndarray) -> bool:
        ratio = frame.shape[1] / frame.shape[0] * self.height / self.width
        return abs(ratio - 1) <= SHAPE_TOLERANCE

    def resized(self, width: int, height: int) -> "Intrinsics":
        across, down = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return Intrinsics(width, height, self.fx * across, self.fy * down, cx, cy)

    def for_policy(self, size: int) -> "Intrinsics":
        """The intrinsics of `policy_image(frame, size)`."""
        left, top, side = _centre_square(self.width, self.height)
        square = Intrinsics(side, side, self.fx, self.fy, self.cx - left, self.cy - top)
        return square.resized(size, size)


@dataclass(frozen=True)
class Calibration:
    """Where a camera is, in the robot's base frame."""

    intrinsics: Intrinsics
    position: np.ndarray
    rotation: np.ndarray  # From the base frame to the camera's: x right, y down, z ahead.
    error_px: float = 0.0  # Root mean square, over the markers' corners.
    markers: tuple[int, ...] = ()  # The ids used: none if the arm itself was matched.

    def project(self, points: np.ndarray) -> np.ndarray:
        seen = (points - self.position) @ self.rotation.T @ self.intrinsics.matrix.T
        return seen[..., :2] / seen[..., 2:]

    def on_table(self, pixels: np.ndarray, height: float = 0.0) -> np.ndarray:
        """The (x, y) at which the rays through these pixels are this high over the table."""
        rays = (
            np.c_[pixels, np.ones(len(pixels))]
            @ np.linalg.inv(self.intrinsics.matrix).T
            @ self.rotation
        )
        return (self.position - rays * (self.position[2] - height) / rays[:, 2:])[:, :2]

    def resized(self, width: int, height: int) -> "Calibration":
        return replace(self, intrinsics=self.intrinsics.resized(width, height))

    def for_policy(self, size: int) -> "Calibration":
        return replace(self, intrinsics=self.intrinsics.for_policy(size))

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "position": self.position.tolist(),
            "rotation": self.rotation.tolist(),
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Calibration":
        return cls(
            Intrinsics(**values["intrinsics"]),
            np.array(values["position"], float).reshape(3),
            np.array(values["rotation"], float).reshape(3, 3),
            values["error_px"],
            tuple(values["markers"]),
        )


def policy_image(frame: np.ndarray, size: int) -> np.ndarray:
    """The frame's centre square, shrunk."""
    left, top, side = _centre_square(frame.shape[1], frame.shape[0])
    square = frame[top : top + side, left : left + side]
    return cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA)


def _centre_square(width: int, height: int) -> tuple[int, int, int]:
    side = min(width, height)
    return (width - side) // 2, (height - side) // 2, side
