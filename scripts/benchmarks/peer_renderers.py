"""Frames a second of MuJoCo's OpenGL renderer and of MuJoCo Warp's, with a process on each core."""

import multiprocessing
import os
import time
from collections.abc import Callable

import mujoco
import numpy as np
from peer_scene import SIZE

Draw = Callable[[], int]  # Gives how many frames it drew.

WORLDS = 64


def opengl(model: mujoco.MjModel) -> Draw:
    data, renderer = mujoco.MjData(model), mujoco.Renderer(model, SIZE, SIZE)
    mujoco.mj_forward(model, data)
    renderer.update_scene(data, 0)
    for flag in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
        renderer.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = False
    frame = np.empty((SIZE, SIZE, 3), np.uint8)

    def draw() -> int:
        renderer.update_scene(data, 0)
        renderer.render(out=frame)
        return 1

    return draw


def warp(model: mujoco.MjModel) -> Draw:
    import mujoco_warp
    import warp as wp

    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    held, worlds = mujoco_warp.put_model(model), mujoco_warp.put_data(model, data, nworld=WORLDS)
    context = mujoco_warp.create_render_context(
        model,
        WORLDS,
        (SIZE, SIZE),
        render_rgb=True,
        render_depth=False,
        use_textures=False,
        enable_specular=False,
        enable_emission=False,
    )

    def draw() -> int:
        mujoco_warp.refit_bvh(held, worlds, context)
        mujoco_warp.render(held, worlds, context)
        wp.synchronize()
        return WORLDS

    return draw


def frames_a_second(renderer: Callable[[mujoco.MjModel], Draw], xml: str, seconds: float) -> float:
    context, cores = multiprocessing.get_context("spawn"), sorted(os.sched_getaffinity(0))
    with context.Manager() as manager, context.Pool(len(cores)) as pool:
        ready = manager.Barrier(len(cores))
        return sum(pool.starmap(_on_core, [(n, ready, renderer, xml, seconds) for n in cores], 1))


def _on_core(core: int, ready, renderer: Callable, xml: str, seconds: float) -> float:
    os.sched_setaffinity(0, {core})
    os.environ["LP_NUM_THREADS"] = "0"  # Mesa's own threads only slow such small frames.
    draw = renderer(mujoco.MjModel.from_xml_string(xml))
    draw()
    ready.wait()
    began, frames = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        frames += draw()
    return frames / (time.perf_counter() - began)
