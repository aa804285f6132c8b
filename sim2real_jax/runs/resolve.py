"""Resolving a command's settings, once, before any stage runs."""

from dataclasses import dataclass, replace
from pathlib import Path

from deploy.capture.notes import CaptureNotes
from deploy.errors import Sim2RealError
from deploy.safety.arm_model import ArmModel
from deploy.safety.settings import merged
from sim2real_jax.config.resolution import (
    camera_only,
    for_capture,
    for_device,
    for_task,
    with_policy_chosen,
)
from sim2real_jax.config.robots import RobotModel, RobotSpec, as_captured
from sim2real_jax.config.schema import Settings
from sim2real_jax.parts.estimate import PartEstimate
from sim2real_jax.runtime.cpu import tune_for_jax
from sim2real_jax.stages.calibration import CheckedCapture, check_capture
from sim2real_jax.stages.part import find_part, with_part


@dataclass(frozen=True)
class Resolved:
    robot: RobotModel
    settings: Settings  # Final: no stage changes them.
    capture: CheckedCapture | None
    part: PartEstimate | None


def resolve(
    robot: RobotSpec,
    settings: Settings,
    out: Path,
    capture: Path | None,
    *,
    has_teacher: bool = False,
) -> Resolved:
    """Fill in every default that depends on the policy, the capture or the device.

    Nothing is written, and bad input is refused before JAX loads.
    """
    settings.check()
    settings = camera_only(settings) if has_teacher else with_policy_chosen(settings)
    model, settings = as_captured(robot, settings, capture)
    settings = with_keep_out(settings, model.mjcf, capture)
    checked = None if capture is None else check_capture(capture, model, settings.camera, out)
    if checked is not None:
        has_joints = checked.capture.has_joints or settings.camera.estimate
        settings = for_capture(settings, has_joints, checked.fixes_azimuth)
    elif settings.real_to_sim:
        raise Sim2RealError("real_to_sim needs photos of the cell. Give --capture.")
    part = find_part(settings, checked, model.mjcf)
    settings = with_part(for_task(settings), part, model.mjcf)
    settings.check()

    import jax

    from sim2real_jax.config.user_code import learning_from_reward
    from sim2real_jax.stages.distillation import with_distillation_chosen

    tune_for_jax()
    if settings.task.reward is not None and not settings.tracks:
        settings = learning_from_reward(settings)
    settings = for_device(settings, jax.default_backend())
    if checked is not None:
        settings = with_distillation_chosen(settings)
    return Resolved(model, settings, checked, part)


def with_keep_out(settings: Settings, mjcf: str, capture: Path | None) -> Settings:
    """Add the keep-out boxes that the capture was taken with, and check that home is clear."""
    noted = () if capture is None else CaptureNotes.read(capture).keep_out
    boxes = merged(noted, settings.task.keep_out)
    model = ArmModel(mjcf, settings.task.margin, boxes)
    if refusal := model.refusal(model.home, model.home):
        raise Sim2RealError(f"Episodes cannot start at home: {refusal}. Check --keep-out.")
    return replace(settings, task=replace(settings.task, keep_out=boxes))
