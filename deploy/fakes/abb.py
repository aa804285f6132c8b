"""A fake IRC5 that answers as `Sim2Real.mod` is written to."""

import socket
import time

import numpy as np

from deploy.drivers import abb_protocol as protocol
from deploy.drivers.abb_protocol import Message
from deploy.fakes.controller import FakeController
from deploy.ports import RAPID_PORT

LARGEST_STEP, TOP_SPEED = np.radians([13, 75])


class FakeAbb(FakeController):
    def __init__(self, joints: np.ndarray, port: int = RAPID_PORT) -> None:
        super().__init__(joints, {port: self._serve})

    def _serve(self, link: socket.socket) -> None:
        status = protocol.DONE
        while status == protocol.DONE:
            request = Message.decode(self._receive(link, protocol.LENGTH))
            status = self._obey(request) if request else protocol.GARBLED
            if self.fault in ("silent", "protective-stop"):  # A stop halts the RAPID task too.
                continue
            reply = Message(status, request.sequence if request else 0, self.state()[0]).encode()
            if self.fault == "garbled":
                reply = reply[:8] + bytes([reply[8] ^ 1]) + reply[9:]
            # TCP may split any message, so this always does.
            link.sendall(reply[:20])
            time.sleep(0.001)
            link.sendall(reply[20:])

    def _obey(self, request: Message) -> str:
        if request.kind == protocol.MOVE:
            way = np.abs(request.joints - self.state()[0]).max()
            if way > min(LARGEST_STEP, TOP_SPEED * request.seconds):
                return protocol.REFUSED
            self._start_move(request.joints, request.seconds)
            time.sleep(request.seconds)
        return protocol.DONE
