"""An arm, its gripper and a camera, opened and checked for one policy."""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco

from deploy.errors import Sim2RealError
from deploy.interfaces import Camera, Gripper, Robot
from deploy.policy_file import PolicyInfo
from deploy.policy_score import refuse_failed
from deploy.safety.arm_model import ArmModel
from deploy.safety.camera_guard import GuardedCamera
from deploy.safety.jaws import Jaws
from deploy.safety.safe_arm import SafeArm
from deploy.safety.settings import Safety
from deploy.solid import Solid
from deploy.vision.monitor import MonitoredCamera, ViewMonitor
from deploy.vision.reference import ViewReference


@contextmanager
def open_rig(
    info: PolicyInfo,
    robot: Robot,
    camera: Camera,
    safety: Safety,
    *,
    calibrated: bool = False,
    gripper: Gripper | None = None,
) -> Iterator[tuple[SafeArm, MonitoredCamera]]:
    """Open the camera and the arm, without moving it. The arm is halted on the way out.

    `calibrated` is for work that needs the camera's pose, and so allows no camera shift.
    """
    monitor = view_monitor(info, 0.0 if calibrated else info.camera_slack_degrees)
    if info.objects:
        raise Sim2RealError(
            "A grasp-pose policy has not learnt to keep off its object, so it is for simulation "
            "alone. Train one for the reach task."
        )
    if not safety.allow_failed_policy:
        refuse_failed(info.score)
    arm = safe_arm_for(info, robot, safety, gripper)
    guarded = GuardedCamera(camera, info.camera.intrinsics, info.camera_settings)
    with guarded, arm:
        monitored = MonitoredCamera(guarded, monitor, info.camera, arm.model)
        monitored.read(arm.joints())
        yield arm, monitored


def safe_arm_for(
    info: PolicyInfo, robot: Robot, safety: Safety, gripper: Gripper | None
) -> SafeArm:
    """Return the arm, not yet connected. A robot that is also a `Gripper` needs no other."""
    if gripper is None and isinstance(robot, Gripper):
        gripper = robot if Jaws.of(mujoco.MjModel.from_xml_string(info.mjcf)) else None
    part = None if gripper is None else Solid.of(info)  # The checks are quicker without it.
    model = ArmModel(info.mjcf, info.margin, [*info.keep_out, *safety.keep_out], part)
    return SafeArm(robot, model, safety, gripper)


def view_monitor(info: PolicyInfo, slack_degrees: float) -> ViewMonitor:
    if info.view_reference is None:
        raise Sim2RealError(
            "This policy was trained on plain frames and has never seen a real cell. "
            "Make one for yours with `sim2real collect` and `sim2real transfer`."
        )
    reference = ViewReference.from_json(info.view_reference)
    return ViewMonitor(reference, info.camera.intrinsics, slack_degrees)
