"""Any camera that OpenCV can open."""

import cv2
import numpy as np

from deploy.drivers.exposure import WARM_UP_FRAMES, LockableCamera
from deploy.errors import Sim2RealError

USUAL_SIZE = (1280, 720)
QUEUED_FRAMES = 4  # Video4Linux keeps this many old ones.
MANUAL_EXPOSURE = {"V4L2": 1, "DSHOW": 0.25}
CONTROLS = {"exposure": cv2.CAP_PROP_EXPOSURE, "white_balance": cv2.CAP_PROP_WB_TEMPERATURE}


class Webcam(LockableCamera):
    """`source` is the camera's number, or a path such as /dev/video2."""

    def __init__(self, source: str = "0") -> None:
        self._source: int | str = int(source) if source.isdigit() else source
        self._stream = cv2.VideoCapture()

    def open(self, size: tuple[int, int] | None) -> None:
        if not self._stream.open(self._source):
            raise Sim2RealError(f"Cannot open the camera {self._source}. Check --camera-source.")
        width, height = size or USUAL_SIZE
        self._stream.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        self._stream.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        self._skip(WARM_UP_FRAMES)

    def read(self) -> np.ndarray:
        self._skip(QUEUED_FRAMES)
        arrived, frame = self._stream.read()
        if not arrived:
            raise Sim2RealError("The camera has stopped sending frames. Check its cable.")
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def close(self) -> None:
        self._stream.release()

    def _skip(self, frames: int) -> None:
        for _ in range(frames):
            self._stream.grab()

    def _go_manual(self) -> dict[str, float]:
        stream = self._stream
        manual = MANUAL_EXPOSURE.get(stream.getBackendName(), 0)
        taken = {
            "exposure": stream.set(cv2.CAP_PROP_AUTO_EXPOSURE, manual),
            "white_balance": stream.set(cv2.CAP_PROP_AUTO_WB, 0),
        }
        return {name: stream.get(control) for name, control in CONTROLS.items() if taken[name]}

    def _set(self, name: str, value: float) -> float:
        self._stream.set(CONTROLS[name], value)
        return self._stream.get(CONTROLS[name])
