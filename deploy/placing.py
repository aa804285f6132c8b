"""Carrying a held part to a place on the table, setting it down, and getting clear of it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np

from deploy.errors import Sim2RealError
from deploy.kinematics import pointing_down
from deploy.safety.arm_model import ArmModel
from deploy.safety.grasp import FROM_ABOVE, Grasp, Place
from deploy.safety.routes import SOLVED_DEGREES, Refused, follow, line, route, solved, travel
from deploy.safety.safe_arm import SafeArm
from deploy.vision.monitor import MonitoredCamera

RELEASE_HEIGHT = 0.001  # Metres under the part when the fingers open.
OVER_PART = 0.04  # Metres by which the fingertips clear a part before they move sideways.
LARGEST_DIP = 0.02  # Metres by which a carry may sag below its ends.
OTHER_YAWS = np.radians([0, 90, 45, 135]).tolist()
# A wrist that is nearly straight cannot tilt sideways, so the part may have to land a little askew.
TOLERANCES = (SOLVED_DEGREES, 3.0, 6.0)  # Degrees.
FARTHEST = 10.0  # Metres.

Planned = TypeVar("Planned")


@dataclass(frozen=True)
class Plan:
    """Waypoints in joint space."""

    carry: list[np.ndarray]
    down: list[np.ndarray]
    up: list[np.ndarray]


class Dropped(Sim2RealError):
    """The fingers have lost the part."""


def as_place(values: Sequence[float | None]) -> Place:
    """Return a user's (x, y) or (x, y, yaw) as a `Place`, or raise."""
    with suppress(TypeError, ValueError):
        x, y, yaw = Place(*values)  # type: ignore[arg-type]
        place = Place(float(x), float(y), None if yaw is None else float(yaw))
        if np.all(np.abs(place[:2]) < FARTHEST) and np.isfinite(place.yaw or 0):
            return place
    raise Sim2RealError(f"The place is {values!r}. Give X and Y in metres.")


def check_place(model: ArmModel, place: Place, height: float) -> None:
    """Raise unless a part that is held as usual could be carried there from home."""
    part, jaws = model.part, model.jaws
    assert part is not None and jaws is not None
    tips = part.size[2] - min(part.size[2], jaws.finger_length) / 2
    grasp = Grasp.at((np.array([0, 0, tips]), pointing_down(0)), part, jaws)
    with model.supposing(part.size[1], grasp):
        _plan(model, model.home, place, height)


def set_down(arm: SafeArm, camera: MonitoredCamera | None, place: Place, height: float) -> Place:
    """Carry the part with the tool at `height`, lower it, let go and rise. Return where it is."""
    model, joints = arm.model, arm.joints()
    if model.held is None:
        raise Sim2RealError("The gripper holds nothing to set down. Pick the part up first.")
    grasp, plan = model.held, _plan(model, joints, place, height)
    for waypoints in (plan.carry, plan.down):
        if camera:
            camera.read(arm.joints())  # The view check.
        follow(arm, waypoints)
        if model.held is None:
            raise Dropped("The part slipped out of the fingers on its way.")
    centre, axes = grasp.pose(model.tool_pose(arm.joints()))
    open_fingers(arm)
    follow(arm, plan.up)
    return Place(float(centre[0]), float(centre[1]), float(np.arctan2(axes[1, 0], axes[0, 0])))


def open_fingers(arm: SafeArm) -> None:
    """Let go of whatever the fingers hold, or raise."""
    if refusal := arm.grip(False, may_drop=True):
        raise Refused(refusal, "The fingers cannot open: {}. Jog the arm clear.")


def leave_for(arm: SafeArm, goal: np.ndarray) -> None:
    """Travel to the goal. Fingers that may be around a part go straight up first."""
    if arm.gripper:
        with suppress(Refused):  # Then `travel` finds another way, or says why there is none.
            follow(arm, _rise(arm.model, arm.joints()))
    travel(arm, goal)


def _rise(model: ArmModel, start: np.ndarray) -> list[np.ndarray]:
    assert model.part is not None
    (point, rotation), clear = model.tool_pose(start), model.part.size[2] + OVER_PART
    if point[2] >= clear or -rotation[2, 2] < FROM_ABOVE:
        return []
    return _least_tilted(partial(line, model, start, (np.append(point[:2], clear), rotation)))


def _least_tilted(plan: Callable[[float], Planned]) -> Planned:
    """Return the plan for the tightest of the tolerances that has one, or raise."""
    for degrees in TOLERANCES[:-1]:
        with suppress(Refused):
            return plan(degrees)
    return plan(TOLERANCES[-1])


def _plan(model: ArmModel, start: np.ndarray, place: Place, height: float) -> Plan:
    return _least_tilted(partial(_plan_within, model, start, _rise(model, start), place, height))


def _plan_within(
    model: ArmModel,
    start: np.ndarray,
    rise: list[np.ndarray],
    place: Place,
    height: float,
    degrees: float,
) -> Plan:
    """With no yaw asked for, the part keeps its own if that is possible."""
    grasp, causes = model.held, []
    assert grasp is not None
    own = [grasp.origin.yaw] if grasp.origin else []
    yaws = [*own, *OTHER_YAWS] if place.yaw is None else [place.yaw]
    risen = [start, *rise][-1]
    lift = RELEASE_HEIGHT + grasp.half_size[0] * np.radians(degrees - SOLVED_DEGREES)
    for yaw, guess, turn in product(yaws, (risen, model.home), (0, np.pi)):
        point, rotation = grasp.tool_for(place.x, place.y, yaw + turn, lift)
        above = np.append(point[:2], max(height, point[2] + OVER_PART))
        try:
            over = solved(model, guess, (above, rotation), degrees)
            down = line(model, over, (point, rotation), degrees)
            with model.supposing(model.jaws.stroke if model.jaws else None, None):
                if refusal := model.crowding(down[-1]):
                    raise Refused(refusal)
                up = line(model, down[-1], (above, rotation), degrees)
            lowest = min(above[2], model.tool(risen)[2]) - LARGEST_DIP
            return Plan([*rise, *route(model, risen, over, lowest)], down, up)
        except Refused as refused:
            causes.append(refused.cause)
    cause = min(causes, key=lambda each: "reach" in each)  # An obstacle says more.
    where = f"({place.x:.3f}, {place.y:.3f}) m"
    raise Refused(cause, f"The part cannot be set down at {where}: {{}}. Choose another place.")
