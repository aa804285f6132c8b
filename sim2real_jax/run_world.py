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
from nets.generator import Generator, new_generator
from nets.settings import GeneratorSettings
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.settings import Settings
from train.checkpoint import Network, load_network
from train.devices import use_every_core
from train.rollout import World

use_every_core()


def as_pinhole(camera: Calibration, size: int) -> Pinhole:
    """For the frame's centre square at this size."""
    lens = camera.intrinsics.for_policy(size)
    parts = (camera.position, camera.rotation, [lens.fx, lens.fy], [lens.cx, lens.cy])
    position, rotation, focal, centre = (jnp.asarray(np.array(part, np.float32)) for part in parts)
    return Pinhole(position, rotation, focal, centre, size, size)


def as_calibration(camera: Pinhole) -> Calibration:
    lens = Intrinsics(camera.width, camera.height, *camera.focal.tolist(), *camera.centre.tolist())
    return Calibration(lens, np.asarray(camera.position, float), np.asarray(camera.rotation, float))


def run_camera(run: RunFolder) -> Calibration:
    if run.capture_digest is None:
        return as_calibration(published_camera(load_arm(run.mjcf)))
    with run.record("calibration") as record:
        return Calibration.from_json(record)


def run_scene(run: RunFolder, settings: Settings, size: int) -> Scene:
    """Under the cell's light, once a translator has found it."""
    pinhole, target = as_pinhole(run_camera(run), size), settings.task.target_size
    scene = plain_scene(load_arm(run.mjcf), pinhole, shadows=settings.shadows, target_size=target)
    if not (settings.translate and run.has("translator")):
        return scene
    with run.record("translator") as record:
        light, shadow = (jnp.asarray(np.float32(record[name])) for name in ("light", "shadow"))
    return scene.replace(light=light, shadow=shadow)


def run_world(run: RunFolder, settings: Settings) -> World:
    scene = run_scene(run, settings, settings.image_size)
    world = World(Reach(scene.arm, settings.task), scene, settings.randomization)
    if run.capture_digest is None or settings.real_to_sim or not settings.translate:
        return world
    name = "distilled" if settings.distil.when == "always" else "translator"
    generator, size = run_generator(run, name)
    fine = None if size == settings.image_size else run_scene(run, settings, size)
    return world.replace(generator=generator, fine=fine)


def run_generator(run: RunFolder, name: str) -> tuple[Generator, int]:
    """`translator`, `translator_back` or `distilled`, and the side of its images."""
    settings = run.settings(name.removesuffix("_back"))
    sizes, side = settings.sicgan.generator, settings.translator_size
    if name == "distilled":
        sizes, side = GeneratorSettings(), settings.image_size
    still = jax.ShapeDtypeStruct((side, side, 3), jnp.float32)
    like = jax.eval_shape(lambda still: new_generator(sizes, still, still, rngs=nnx.Rngs(0)), still)
    return restore(run, name, like), side


def restore(run: RunFolder, stage: str, like: Network) -> Network:
    with reading(run.path / stage, "Restore this checkpoint, or train into a new --out."):
        return load_network(run.path / stage, like)
