"""Safe routes for the arm: home, straight lines, and a tour of poses like a policy's."""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from deploy.errors import Sim2RealError
from deploy.kinematics import ORIENTATION_WEIGHT, ToolPose
from deploy.safety.arm_model import ArmModel
from deploy.safety.safe_arm import SafeArm

DETOUR_TRIES, POSE_TRIES = 100, 300
LOWEST_TOOL, HIGHEST_GOAL = 0.09, 0.25  # Metres over the table.
POSE_JITTER, PHOTO_SPACING = 0.18, 0.2  # Radians.
TOUR_WEIGHT = 0.1  # Of the orientation: reaching a far goal matters more than pointing down.
LINE_SPACING, TURN_SPACING = 0.025, 0.2  # Metres and radians between a line's waypoints.
SOLVED_METRES, SOLVED_DEGREES = 0.0005, 0.3
HEIGHT_CHECKS = 12


class Refused(Sim2RealError):
    """A move is unsafe or out of reach. It is no fault, so the arm may make another."""

    def __init__(self, cause: str, message: str = "The move was refused: {}.") -> None:
        super().__init__(message.format(cause))
        self.cause = cause


def route(
    model: ArmModel, start: np.ndarray, goal: np.ndarray, lowest: float | None = None
) -> list[np.ndarray]:
    """Return the waypoints to the goal, with one detour if the straight line is blocked.

    The tool point stays above `lowest`, if that is given.
    """

    def blocked(first: np.ndarray, second: np.ndarray) -> str | None:
        if lowest is not None:
            poses = np.linspace(first, second, HEIGHT_CHECKS)
            if min(model.tool(pose)[2] for pose in poses) < lowest:
                return "the tool would swing too low"
        return model.refusal(first, second)

    refusal = blocked(start, goal)
    if refusal is None:
        return [goal]
    random = np.random.default_rng(0)
    for deviation in np.linspace(0.1, 0.8, DETOUR_TRIES):
        detour = np.clip(random.normal((start + goal) / 2, deviation), model.low, model.high)
        if not (blocked(start, detour) or blocked(detour, goal)):
            return [detour, goal]
    raise Refused(refusal, "There is no safe way on: {}. Jog the arm clear, or check --keep-out.")


def solved(
    model: ArmModel, guess: np.ndarray, pose: ToolPose, degrees: float = SOLVED_DEGREES
) -> np.ndarray:
    """Return the joints near the guess that give this pose to within `degrees`, or raise."""
    point, (_, across, pointing) = pose[0], pose[1].T
    weight = ORIENTATION_WEIGHT * SOLVED_DEGREES / degrees  # Slack must not cost position.
    found = model.solve(guess, point, pointing, across, weight, home_gain=0)
    exact = found.position_error < SOLVED_METRES and found.error_degrees < degrees
    if not exact or model.tool_pose(found.joints)[1][:, 1] @ across < 0:
        raise Refused("it is out of the arm's reach")
    return found.joints


def line(
    model: ArmModel, start: np.ndarray, goal: ToolPose, degrees: float = SOLVED_DEGREES
) -> list[np.ndarray]:
    """Return safe waypoints that take the tool to this pose in a straight line, or raise."""
    point, rotation = model.tool_pose(start)
    way, turn = goal[0] - point, cv2.Rodrigues(goal[1] @ rotation.T)[0]
    count = int(max(np.linalg.norm(way) / LINE_SPACING, np.linalg.norm(turn) / TURN_SPACING)) + 1
    path = [start]
    for fraction in np.linspace(0, 1, count + 1)[1:]:
        pose = point + fraction * way, cv2.Rodrigues(fraction * turn)[0] @ rotation
        path.append(solved(model, path[-1], pose, degrees))
    for ends in pairwise(path):
        if refusal := model.refusal(*ends):
            raise Refused(refusal)
    return path[1:]


def follow(arm: SafeArm, waypoints: list[np.ndarray]) -> None:
    for waypoint in waypoints:
        if refusal := arm.move(waypoint):
            raise Refused(refusal, "A move was refused: {}. Jog the arm clear, and start again.")


def travel(arm: SafeArm, goal: np.ndarray) -> None:
    """Move the arm to the goal by a safe route, or raise."""
    follow(arm, route(arm.model, arm.joints(), goal))


def photo_tour(model: ArmModel, spots: np.ndarray) -> Iterator[np.ndarray]:
    """Yield poses from home on, each a short safe move from the last. The sequence is fixed."""
    random, current = np.random.default_rng(0), model.home
    yield current
    while True:
        for _ in range(POSE_TRIES):
            goal = np.array([*random.choice(spots), random.uniform(LOWEST_TOOL, HIGHEST_GOAL)])
            fraction = min(random.uniform(0, 1.5), 1)  # Policies spend longest near the goal.
            at_goal = model.solve(model.home, goal, orientation_weight=TOUR_WEIGHT).joints
            pose = model.home + fraction * (at_goal - model.home)
            pose = np.clip(random.normal(pose, POSE_JITTER), model.low, model.high)
            count = int(np.abs(pose - current).max() / PHOTO_SPACING) + 2
            waypoints = np.linspace(current, pose, count)[1:]
            lowest = min(model.tool(waypoint)[2] for waypoint in waypoints)
            if lowest >= LOWEST_TOOL and not model.refusal(current, pose):
                break
        else:
            raise Sim2RealError("The arm has no room to move over the workspace. Check --keep-out.")
        yield from waypoints
        current = pose
