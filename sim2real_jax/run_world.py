"""Rebuilding the simulated world of a run from its folder."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from deploy.errors import reading
from deploy.optics import Calibration, Intrinsics
from envs_mjx.arm import load_arm
from envs_mjx.camera import Pinhole
from envs_mjx.reach import Reach
from envs_mjx.scene import Scene, plain_scene, published_camera
from nets.generator import Generator
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.settings import Settings
from train.checkpoint import Network, load_network
from train.devices import use_every_core
from train.rollout import World

use_every_core()


def as_pinhole(camera: Calibration, lens: Intrinsics) -> Pinhole:
    parts = (camera.position, camera.rotation, [lens.fx, lens.fy], [lens.cx, lens.cy])
    position, rotation, focal, centre = (jnp.asarray(np.array(part, np.float32)) for part in parts)
    return Pinhole(position, rotation, focal, centre, lens.width, lens.height)


def as_calibration(camera: Pinhole) -> Calibration:
    lens = Intrinsics(camera.width, camera.height, *camera.focal.tolist(), *camera.centre.tolist())
    return Calibration(lens, np.asarray(camera.position, float), np.asarray(camera.rotation, float))


def run_camera(run: RunFolder) -> Calibration:
    if run.capture_digest is None:
        return as_calibration(published_camera(load_arm(run.mjcf)))
    with run.record("calibration") as record:
        return Calibration.from_json(record)


def run_scene(run: RunFolder, settings: Settings) -> Scene:
    camera = run_camera(run)
    pinhole = as_pinhole(camera, camera.intrinsics.for_policy(settings.image_size))
    size = settings.task.target_size
    return plain_scene(load_arm(run.mjcf), pinhole, shadows=settings.shadows, target_size=size)


def run_world(run: RunFolder, settings: Settings) -> World:
    scene, generator = run_scene(run, settings), None
    if run.capture_digest is not None and settings.translate:
        with run.record("translator") as record:
            light, shadow = (jnp.asarray(np.float32(record[name])) for name in ("light", "shadow"))
        scene = scene.replace(light=light, shadow=shadow)
        sizes = settings.sicgan.generator
        like = jax.eval_shape(
            lambda still: Generator(sizes, still, still, rngs=nnx.Rngs(0)), scene.backdrop
        )
        generator = restore(run, "translator", like)
    return World(Reach(scene.arm, settings.task), scene, settings.randomization, generator)


def restore(run: RunFolder, stage: str, like: Network) -> Network:
    with reading(run.path / stage, "Restore this checkpoint, or train into a new --out."):
        return load_network(run.path / stage, like)
