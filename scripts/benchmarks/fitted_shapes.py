"""The overlap of a model file's fitted capsules with MuJoCo's masks of the file's own shapes."""

import os
from pathlib import Path

os.environ.setdefault("MUJOCO_GL", "osmesa")

import mujoco
import numpy as np
import tyro

import sim2real_jax as s2r

SIDE = 256


def masks(model: mujoco.MjModel, poses: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    data, camera, found = mujoco.MjData(model), mujoco.MjvCamera(), []
    with mujoco.Renderer(model, SIDE, SIDE) as renderer:
        renderer.enable_segmentation_rendering()
        for joints, (camera.azimuth, camera.elevation) in zip(poses, cameras, strict=True):
            data.qpos, camera.distance, camera.lookat = joints, 1.8, (0, 0, 0.25)
            mujoco.mj_kinematics(model, data)
            renderer.update_scene(data, camera)
            found.append(renderer.render()[..., 1] == int(mujoco.mjtObj.mjOBJ_GEOM))
    return np.array(found)


def main(files: tyro.conf.Positional[list[Path]], poses: int = 40) -> None:
    """Each file must hold an arm alone, with no floor and no finger joints."""
    random = np.random.default_rng(0)
    for file in files:
        fitted = mujoco.MjModel.from_xml_string(s2r.robot_model(file).mjcf)
        joints = (
            fitted.key("home").qpos + random.uniform(*fitted.jnt_range.T, (poses, fitted.nq))
        ) / 2
        cameras = random.uniform((0, -45), (360, -15), (poses, 2))
        ours, theirs = (
            masks(each, joints, cameras)
            for each in (fitted, mujoco.MjModel.from_xml_path(str(file)))
        )
        overlap = (ours & theirs).sum((1, 2)) / (ours | theirs).sum((1, 2))
        print(f"{file.name}: {fitted.ngeom} capsules, mean IoU {overlap.mean():.3f}")


if __name__ == "__main__":
    tyro.cli(main)
