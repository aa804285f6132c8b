"""Our training steps a second, beside the frames a second of MuJoCo's OpenGL renderer alone.

    MUJOCO_GL=osmesa uv run python scripts/benchmarks/opengl.py

Both draw the same arm, table and cube at 64x64 from the same camera. Each of our steps also
holds physics, shadows, the translator, the policy and its share of learning.
"""

import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
import tyro

import sim2real_jax as s2r

SIZE, FRAMES = 64, 3000
# Facets around a capsule, along it and across a face: MuJoCo's default, and few enough to be fast.
FACETS = {"default facets": (28, 16, 4), "coarse facets": (8, 4, 1)}


def opengl_rate(robot: str, cell: s2r.PracticeCell, facets: tuple[int, ...]) -> float:
    spec = mujoco.MjSpec.from_string(s2r.built_in_models()[robot])
    quality, world = spec.visual.quality, spec.worldbody
    quality.offsamples = quality.shadowsize = 0
    quality.numslices, quality.numstacks, quality.numquads = facets
    spec.visual.global_.offwidth = spec.visual.global_.offheight = SIZE
    world.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[2.5, 2.5, 1])
    world.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.03] * 3, pos=[*cell.goal[:2], 0.03])
    lens, (right, down, _) = cell.camera.intrinsics, cell.camera.rotation
    field_of_view = np.degrees(2 * np.arctan(lens.height / 2 / lens.fy))
    world.add_camera(pos=cell.camera.position, xyaxes=[*right, *-down], fovy=field_of_view)
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos = cell.joints()
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, SIZE, SIZE) as renderer:
        renderer.update_scene(data, 0)
        renderer.render()
        began = time.perf_counter()
        for _ in range(FRAMES):
            renderer.render()
        return FRAMES / (time.perf_counter() - began)


def main(robots: tuple[str, ...] = ("irb120", "ur3e"), steps: int = 60_000) -> None:
    # How long the translator was fitted for does not change what it costs to run.
    quick_fit = s2r.SicganSettings(updates=50)
    settings = s2r.Settings(steps=steps, sicgan=quick_fit, evaluation_episodes=1)
    for robot in robots:
        cell = s2r.PracticeCell(robot)
        with tempfile.TemporaryDirectory() as folder:
            capture = cell.photograph(Path(folder, "capture"), photos=100)
            result = s2r.transfer(capture, robot=robot, out=Path(folder, "run"), settings=settings)
        ours = result.steps_per_second
        print(f"{robot}: {ours:,.0f} training steps a second")
        for name, facets in FACETS.items():
            theirs = opengl_rate(robot, cell, facets)
            print(f"  OpenGL, {name}: {theirs:,.0f} frames a second; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
