"""The policy file: an ONNX network, and metadata that says where it is valid."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from deploy.errors import Sim2RealError, check_format, reading
from deploy.optics import Calibration, policy_image

FORMAT_VERSION = 1
METADATA_KEY = "sim2real"


@dataclass(frozen=True)
class PolicyInfo:
    """Angles are radians and lengths metres."""

    robot: str
    mjcf: str
    joint_low: list[float]
    joint_high: list[float]
    largest_step: list[float]
    margin: float
    goal_height: float
    horizon: int
    camera: Calibration

    def to_metadata(self) -> dict[str, str]:
        values = {"format_version": FORMAT_VERSION, **vars(self), "camera": self.camera.to_json()}
        return {METADATA_KEY: json.dumps(values)}


@dataclass(frozen=True)
class Command:
    joint_delta: np.ndarray
    memory: np.ndarray
    arrived: bool


class Policy:
    """A policy file, ready to run on one core."""

    def __init__(self, file: Path | str) -> None:
        file = Path(file)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        with reading(file, "Give a policy.onnx that sim2real wrote."):
            model = file.read_bytes()
            try:
                self._session = onnxruntime.InferenceSession(
                    model, options, ["CPUExecutionProvider"]
                )
            except Exception as error:  # ONNX Runtime's errors share no narrower base.
                raise ValueError(
                    "it is not an ONNX model that this ONNX Runtime can load"
                ) from error
            values = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            check_format(file, values.pop("format_version"), FORMAT_VERSION)
            self.info = PolicyInfo(**values | {"camera": Calibration.from_json(values["camera"])})
            shapes = {given.name: given.shape for given in self._session.get_inputs()}
            self.image_size: int = shapes["image"][1]
            self.blank_memory = np.zeros(shapes["memory"][1], np.float32)

    def act(self, frame: np.ndarray, memory: np.ndarray) -> Command:
        """The next move, from a whole RGB frame of the camera that took the capture."""
        camera = self.info.camera.intrinsics
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not camera.has_shape_of(frame):
            raise Sim2RealError(
                f"The camera gave a {frame.dtype} frame of shape {frame.shape}, but this policy "
                f"needs uint8 RGB shaped like {camera.width}x{camera.height}. "
                "Use the capture's camera mode."
            )
        feed = {"image": policy_image(frame, self.image_size)[None], "memory": memory[None]}
        delta, memory, arrived = self._session.run(["joint_delta", "next_memory", "arrived"], feed)
        return Command(delta[0], memory[0], bool(arrived[0]))
