"""A fake UR e-Series controller: enough of its three ports for the real `ur-rtde` to drive it."""

import socket
import struct
import time
from typing import Any

import numpy as np

from deploy.fakes.controller import FakeController, in_background

RATE_HZ = 125
READY, DONE, MOVING = 1, 2, 1 << 15
CLEAR, MOVE, STOP, SET_WATCHDOG, END_SCRIPT = 0, 1, 34, 35, 255
CODES = {"DOUBLE": "d", "VECTOR6D": "6d", "UINT32": "I", "INT32": "i"}


def _kind(name: str) -> str:
    if name in ("actual_q", "actual_qd", "external_force_torque"):
        return "VECTOR6D"
    if name == "runtime_state" or name.endswith("_bits"):
        return "UINT32"
    return "INT32" if "_int_" in name or name.endswith("_mode") else "DOUBLE"


def _layout(names: list[str]) -> str:
    return ">" + "".join(CODES[_kind(name)] for name in names)


class FakeUr(FakeController):
    def __init__(self, joints: np.ndarray) -> None:
        super().__init__(joints, {29999: self._dashboard, 30003: self._script, 30004: self._rtde})
        self.answers = {
            "PolyscopeVersion": "URSoftware 5.11.0.0",
            "get serial number": "20195000001",
            "get robot model": "UR3",
            "is in remote control": "true",
            "stop": "Stopped",
        }
        self.playing, self.uploads = False, 0
        self._handshake, self._patience, self._heard = 0, np.inf, 0.0

    def _dashboard(self, link: socket.socket) -> None:
        link.sendall(b"Connected: Universal Robots Dashboard Server\n")
        for line in link.makefile():
            if line.strip() == "stop":
                self._end_script()
            link.sendall(f"{self.answers.get(line.strip(), 'could not understand')}\n".encode())

    def _script(self, link: socket.socket) -> None:
        for line in link.makefile(errors="replace"):
            if line.rstrip() == "end":
                self.uploads += 1
                self.playing, self._handshake, self._patience = True, READY, np.inf

    def _rtde(self, link: socket.socket) -> None:
        outputs: list[str] = []
        recipes: list[list[str]] = []
        while True:
            size, kind = struct.unpack(">Hc", self._receive(link, 3))
            payload, reply = self._receive(link, size - 3), b"\x01"
            if kind == b"U":
                self._obey(struct.unpack(_layout(recipes[payload[0] - 1]), payload[1:]))
                continue
            if kind == b"v":
                reply = struct.pack(">4I", 5, 11, 0, 0)
            elif kind in b"OI":
                names = payload[8 * (kind == b"O") :].decode().strip(",").split(",")
                outputs, recipes = (
                    (names, recipes) if kind == b"O" else (outputs, [*recipes, names])
                )
                reply = (
                    bytes([len(recipes) if kind == b"I" else 1])
                    + ",".join(map(_kind, names)).encode()
                )
            link.sendall(_packet(kind, reply))
            if kind == b"S":
                in_background(self._stream, link, outputs)

    def _obey(self, values: tuple[Any, ...]) -> None:
        command = values[0]
        if self.fault == "silent":
            if command == MOVE:
                self.moves.append(np.array(values[1:7]))
            return
        self._heard = time.monotonic()
        self._handshake = (READY if command == CLEAR else DONE) if self.playing else 0
        if command == MOVE:
            goal, speed = np.array(values[1:7]), values[7]
            self._start_move(goal, np.abs(goal - self.state()[0]).max() / speed)
        elif command == STOP:
            self._halt()
        elif command == SET_WATCHDOG:
            self._patience = 1 / values[1]
            in_background(self._watch)
        elif command == END_SCRIPT:
            self._end_script()

    def _watch(self) -> None:
        while self.playing and time.monotonic() - self._heard < self._patience:
            time.sleep(1 / RATE_HZ)
        self._end_script()

    def _end_script(self) -> None:
        self.playing = False
        self._halt()

    def _stream(self, link: socket.socket, names: list[str]) -> None:
        while True:
            (angles, speeds), stopped = self.state(), self.fault == "protective-stop"
            values: dict[str, Any] = {
                "timestamp": time.monotonic(),
                "actual_q": angles,
                "actual_qd": speeds,
                "runtime_state": 2 if self.playing else 1,
                "robot_status_bits": 3 if self.playing else 1,
                "safety_status_bits": 4 if stopped else 1,
                "safety_mode": 3 if stopped else 1,
                "robot_mode": 7,
                "output_int_register_0": self._handshake,
                "output_int_register_2": MOVING * bool(speeds.any()),
            }
            numbers = [x for name in names for x in np.ravel(values.get(name, 0)).tolist()]
            body = struct.pack(_layout(names), *numbers)
            packet = _packet(b"U", b"\x01" + (body[::-1] if self.fault == "garbled" else body))
            if self.fault != "silent":
                link.sendall(packet[:5])  # TCP may split any message, so this always does.
                link.sendall(packet[5:])
            time.sleep(1 / RATE_HZ)


def _packet(kind: bytes, payload: bytes) -> bytes:
    return struct.pack(">Hc", len(payload) + 3, kind) + payload
