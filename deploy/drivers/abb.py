"""The ABB IRB120, through a socket to `Sim2Real.mod` on its IRC5 controller."""

import ipaddress
import socket
from contextlib import suppress
from importlib import resources

import numpy as np

from deploy.drivers import abb_protocol as protocol
from deploy.drivers.abb_protocol import Message
from deploy.errors import Sim2RealError
from deploy.interfaces import Robot
from deploy.ports import RAPID_PORT

CONNECT_S = 5.0
PROBLEMS = {
    protocol.GARBLED: "The controller received a garbled request. Check the network.",
    protocol.REFUSED: "The controller refused a move as too large, too fast or out of range.",
    protocol.OTHER_ROBOT: "The controller says that its robot is not an IRB 120. Check --host.",
}


class AbbArm(Robot):
    """`host` is the controller's address, with `:port` if the module was given another."""

    model = "irb120"

    def __init__(self, host: str) -> None:
        name, _, port = host.partition(":")
        self._address = (name, int(port or RAPID_PORT))
        self._sequence = 0
        self._link: socket.socket | None = None

    def connect(self) -> None:
        try:
            self._link = socket.create_connection(self._address, CONNECT_S)
        except (OSError, OverflowError) as error:
            raise Sim2RealError(
                f"Cannot reach the controller at {self._address[0]}:{self._address[1]} ({error}). "
                "Check the cable and --host, and start Sim2RealServe on the pendant."
            ) from None
        self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link.settimeout(None)  # The safety layer keeps the deadlines.

    def joints(self) -> np.ndarray:
        return self._exchange(protocol.JOINTS, np.zeros(6), 0)

    def move_to(self, joints: np.ndarray, seconds: float) -> None:
        self._exchange(protocol.MOVE, joints, seconds)

    def stop(self) -> None:
        """One RAPID task cannot break off a move: the arm ends its short piece and stays."""
        link, self._link = self._link, None
        if link:
            with link, suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _exchange(self, kind: str, joints: np.ndarray, seconds: float) -> np.ndarray:
        link, data = self._link, b""
        self._sequence = (self._sequence + 1) % 90
        if link:
            with suppress(OSError):
                link.sendall(Message(kind, self._sequence, joints, seconds).encode())
                while len(data) < protocol.LENGTH and (
                    more := link.recv(protocol.LENGTH - len(data))
                ):
                    data += more
        if len(data) < protocol.LENGTH:
            raise Sim2RealError(
                "The link to the robot was lost. Check the cable and the controller."
            )
        reply = Message.decode(data)
        if reply is None or reply.sequence != self._sequence:
            raise Sim2RealError(
                "The robot's reply is garbled. Check the network and the RAPID module."
            )
        if reply.kind != protocol.DONE:
            raise Sim2RealError(PROBLEMS.get(reply.kind, PROBLEMS[protocol.GARBLED]))
        return reply.joints


def rapid_module(address: str, port: int = RAPID_PORT) -> str:
    """The server's source, for a controller with this IPv4 address of its own."""
    try:
        address = str(ipaddress.IPv4Address(address))
    except ValueError:
        raise Sim2RealError(f"{address!r} is not an IPv4 address such as 192.168.125.1.") from None
    if not 1025 <= port <= 65_535:
        raise Sim2RealError(f"The port is {port}. Give 1025 to 65535.")
    source = (resources.files("deploy.drivers") / "Sim2Real.mod").read_text("ascii")
    source = source.replace('"192.168.125.1"', f'"{address}"')
    return source.replace(f":= {RAPID_PORT};", f":= {port};")
