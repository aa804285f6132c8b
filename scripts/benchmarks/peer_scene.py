"""Our untranslated scene as a MuJoCo model: the same arm, table, cube and camera."""

import mujoco
import numpy as np

import sim2real_jax as s2r

SIZE, HALF_CUBE = 64, 0.03
# Facets around a capsule, along it and across a face: MuJoCo's default, and few enough to be fast.
FACETS = {"default facets": (28, 16, 4), "coarse facets": (8, 4, 1)}


def scene_xml(robot: str, facets: str = "coarse facets") -> str:
    """With no shadows or multisampling. The cube is a mocap body."""
    spec = mujoco.MjSpec.from_string(s2r.robot_model(robot).mjcf)
    quality, world, shapes = spec.visual.quality, spec.worldbody, mujoco.mjtGeom
    quality.offsamples = quality.shadowsize = 0
    quality.numslices, quality.numstacks, quality.numquads = FACETS[facets]
    spec.visual.global_.offwidth = spec.visual.global_.offheight = SIZE
    scene = s2r.environment(robot).renderer.scene
    world.add_geom(type=shapes.mjGEOM_PLANE, size=[2.5, 2.5, 1], rgba=[*scene.table.tolist(), 1])
    world.add_light(pos=3 * np.array(scene.light), dir=-np.array(scene.light), castshadow=False)
    cube = world.add_body(pos=[*scene.arm.workspace.middle, HALF_CUBE], mocap=True)
    cube.add_geom(type=shapes.mjGEOM_BOX, size=[HALF_CUBE] * 3, rgba=[1, 0, 0, 1])
    right, down, _ = np.array(scene.camera.rotation)
    world.add_camera(
        pos=np.array(scene.camera.position),
        xyaxes=[*right, *-down],
        fovy=np.degrees(2 * np.arctan(SIZE / 2 / float(scene.camera.focal[1]))),
        resolution=[SIZE, SIZE],
    )
    spec.compile()
    return spec.to_xml()
