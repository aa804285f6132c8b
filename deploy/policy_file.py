"""The policy file: an ONNX network, and metadata that says where it is valid."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime

from deploy.errors import Sim2RealError, check_format, reading
from deploy.optics import Calibration, policy_image
from deploy.safety_settings import KeepOut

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
    start_spread: float
    target_size: float
    target_colour: list[float]
    keep_out: list[KeepOut]
    camera: Calibration
    camera_settings: dict[str, float]
    view_reference: str | None
    camera_slack_degrees: float = 0.0  # How far the view may shift, by what training showed it.
    objects: list[str] = field(default_factory=list)  # Of a policy for the grasp task.
    knowledge: str | None = None  # Where its embeddings are from, if it has any.

    def to_metadata(self) -> dict[str, str]:
        values = {"format_version": FORMAT_VERSION, **vars(self), "camera": self.camera.to_json()}
        return {METADATA_KEY: json.dumps(values)}


@dataclass(frozen=True)
class Command:
    image: np.ndarray  # What the network saw.
    joint_delta: np.ndarray
    memory: np.ndarray
    arrived: bool


class Policy:
    """A policy file, ready to run on one core."""

    def __init__(self, file: Path | str) -> None:
        self.file = file = Path(file)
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
            self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
            values = json.loads(self.metadata[METADATA_KEY])
            check_format(file, values.pop("format_version"), FORMAT_VERSION)
            self.info = PolicyInfo(**values | {"camera": Calibration.from_json(values["camera"])})
            shapes = {given.name: given.shape for given in self._session.get_inputs()}
            self.image_size: int = shapes["image"][1]
            self.blank_memory = np.zeros(shapes["memory"][1], np.float32)
            self.tells_arrival = any(end.name == "arrived" for end in self._session.get_outputs())

    def memory_for(self, name: str) -> np.ndarray:
        """The first memory of an episode, which tells a policy with embeddings what is there."""
        objects, memory = self.info.objects, self.blank_memory.copy()
        if name not in objects:
            raise Sim2RealError(f"{self.file} knows no {name!r}. Its objects are {objects}.")
        if self.info.knowledge:
            memory[objects.index(name) - len(objects)] = 1
        return memory

    def act(self, frame: np.ndarray, memory: np.ndarray) -> Command:
        """The next move, from a whole RGB frame of the camera that took the capture."""
        image = policy_image(frame, self.image_size)
        delta, memory, arrived = self.run(image[None], memory[None])
        return Command(image, delta[0], memory[0], bool(arrived[0]))

    def run(self, images: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, ...]:
        """The network's three outputs for a batch. One with no `arrived` never has."""
        feed = {"image": images, "memory": memory}
        if self.tells_arrival:
            return tuple(self._session.run(["joint_delta", "next_memory", "arrived"], feed))
        return *self._session.run(["joint_delta", "next_memory"], feed), np.zeros(len(images), bool)
