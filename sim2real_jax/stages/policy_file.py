"""A run's policy file: its network, with the limits and the camera that it was trained for."""

from dataclasses import asdict
from typing import Any

import numpy as np

from deploy.policy_file import PolicyInfo
from deploy.vision.reference import ViewReference
from envs_mjx.env import World
from envs_mjx.randomization.colours import rgb
from sim2real_jax.config.schema import Settings
from sim2real_jax.evaluation.onnx_policy import world_metadata
from sim2real_jax.runs.agent import load_actor
from sim2real_jax.runs.folder import RunFolder, Weights
from sim2real_jax.runs.lineage import settings_with_encoder
from sim2real_jax.runs.world import run_camera, run_generator
from train.export import export_policy, export_tracking_policy


def policy_bytes(run: RunFolder, encoder: Any = None) -> bytes:
    settings = settings_with_encoder(run, encoder)
    world, actor = load_actor(run, settings)
    scene = world.renderer.scene
    to_simulated, side = None, scene.camera.width
    if settings.real_to_sim:
        to_simulated, side = run_generator(run, Weights.TRANSLATOR_BACK)
    metadata = policy_info(run, settings, world).to_metadata()
    if not run.finetune.exists():  # A finetuned run's cell was never simulated.
        metadata |= world_metadata(run, settings, scene)
    intrinsics = run_camera(run).intrinsics
    if settings.tracks:
        size = scene.camera.width, scene.camera.height
        sources = intrinsics.sources(size) if intrinsics.distortion else None
        return export_tracking_policy(actor, metadata, size, sources)
    sources = intrinsics.sources(side) if intrinsics.distortion else None
    return export_policy(world, actor, metadata, to_simulated, side, sources)


def camera_slack(settings: Settings, position: np.ndarray, reference: Any) -> float:
    """Return the degrees by which the view may shift. `reference` is the capture's, as JSON."""
    if settings.tracks and reference and not ViewReference.from_json(reference).background_match:
        return 0.0  # The stabilizer cannot undo a turn against a blank background.
    ranges = settings.randomization
    return float(
        ranges.knock_degrees + np.degrees(ranges.knock_distance / np.linalg.norm(position))
    )


def policy_info(run: RunFolder, settings: Settings, world: World) -> PolicyInfo:
    arm, task, ranges = world.task.arm, settings.task, settings.randomization
    camera = run_camera(run)
    calibration = None if run.capture_digest is None else run.calibration.read()
    slack = camera_slack(settings, camera.position, calibration and calibration.view_reference)
    knowledge = run.knowledge.read_if_present()
    return PolicyInfo(
        robot=run.robot,
        mjcf=run.mjcf,
        joint_low=arm.low.tolist(),
        joint_high=arm.high.tolist(),
        largest_step=arm.largest_step.tolist(),
        margin=task.margin,
        goal_height=task.goal_height,
        horizon=task.horizon,
        start_spread=task.start_spread,
        target_size=task.target_size,
        target_colour=list(rgb(ranges.usual_colour)),
        keep_out=list(task.keep_out),
        camera=camera,
        camera_slack_degrees=slack,
        part=asdict(task.part) if task.part else None,
        objects=list(world.task.kinds),
        camera_settings=calibration.camera_settings if calibration else {},
        view_reference=calibration.view_reference if calibration else None,
        knowledge=knowledge.source if knowledge else None,
    )
