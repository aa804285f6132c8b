"""What the control loop needs of an arm and of a camera."""

from abc import ABC, abstractmethod

import numpy as np


class Robot(ABC):
    """An arm under position control. Angles are radians, in the order of the model's joints."""

    @abstractmethod
    def joints(self) -> np.ndarray:
        """The measured angles."""

    @abstractmethod
    def move_to(self, joints: np.ndarray) -> None:
        """Go there along a straight line in joint space. Return once still, or raise."""


class Camera(ABC):
    @abstractmethod
    def read(self) -> np.ndarray:
        """A frame exposed after this call began: uint8 RGB, (height, width, 3)."""
