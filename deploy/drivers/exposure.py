"""Locking a camera's exposure and white balance."""

from abc import abstractmethod

import numpy as np

from deploy.interfaces import Camera

WARM_UP_FRAMES, SETTLE_READS, TRIES = 30, 3, 6


class LockableCamera(Camera):
    @abstractmethod
    def _go_manual(self) -> dict[str, float]:
        """Turn the automatic controls off. Returns the values of those that the camera has."""

    @abstractmethod
    def _set(self, name: str, value: float) -> float:
        """Returns the value that the camera took."""

    def lock(self, settings: dict[str, float] | None) -> dict[str, float]:
        if settings == {}:
            return {}  # The capture was taken on automatic.
        wanted = self._brightness()
        values = self._go_manual()
        if settings is not None:
            values = {name: self._set(name, settings[name]) for name in values if name in settings}
            self._brightness()
            return values
        # Cameras do not report the exposure that automatic mode chose, so match its brightness.
        for _ in range(TRIES if "exposure" in values else 0):
            ratio, exposure = np.clip(wanted / self._brightness(), 0.25, 4), values["exposure"]
            if abs(ratio - 1) < 0.05:
                break
            # Some systems count exposure as a negative power of two.
            better = exposure * ratio if exposure > 0 else exposure + np.log2(ratio)
            values["exposure"] = self._set("exposure", round(better))
        return values

    def _brightness(self) -> float:
        return float([self.read() for _ in range(SETTLE_READS)][-1].mean()) + 1
