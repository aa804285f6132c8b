import jax
import mujoco
import numpy as np
import pytest

from deploy.safety.arm_model import ArmModel
from deploy.vision.overlay import arm_mask
from envs_mjx.keys import new_key
from envs_mjx.rendering.camera import orbit_camera
from envs_mjx.rendering.silhouette import Silhouette
from envs_mjx.robots.chain import chain_pose
from envs_mjx.tasks.hover import Hover, start_poses
from sim2real_jax.runs.world import as_calibration

pytestmark = pytest.mark.unoptimized


def test_the_exportable_kinematics_agree_with_mujoco(arm):
    data, posed = mujoco.MjData(arm.model), jax.jit(lambda joints: chain_pose(arm, joints))
    for data.qpos in np.random.default_rng(0).uniform(arm.low, arm.high, (20, 6)):
        mujoco.mj_kinematics(arm.model, data)
        pose, tool = posed(np.float32(data.qpos)), data.site("tool")
        ours = [pose.tool, pose.pointing, pose.joint_anchors, pose.joint_axes, pose.shapes.end]
        end = data.geom_xpos + data.geom_xmat[:, 2::3] * arm.model.geom_size[:, 1:2]
        theirs = [tool.xpos, tool.xmat[2::3], data.xanchor, data.xaxis, end]
        np.testing.assert_allclose(np.vstack(ours), np.vstack(theirs), atol=1e-5)


def test_the_silhouette_is_the_outline_that_opencv_draws(arm):
    camera = orbit_camera(side_degrees=20, aim=(0, 0, 0.3), width=240, height=240)
    outline = jax.jit(lambda q: Silhouette.of(camera, chain_pose(arm, q).shapes))(arm.home)
    ours = np.asarray(outline.distances(np.zeros(2), (240, 240))) < 0
    theirs = arm_mask(as_calibration(camera), ArmModel(arm.mjcf), arm.home) > 0
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.8


def test_starts_far_from_home_touch_nothing(mjcf):
    model, poses = ArmModel(mjcf), start_poses(mjcf)
    assert min(map(model.gap, poses[::8])) > 0
    assert np.median(np.abs((poses - model.home) / model.largest_step).max(1)) > 15


def test_the_last_millimetres_earn_more_than_the_first(arm):
    task = Hover(arm)

    @jax.jit
    def gain(distance):
        state = task.reset(new_key(0)).replace(present=True)
        before, after = (state.replace(goal=state.pose.tool + np.eye(3)[0] * d) for d in distance)
        return task.shaping(before, np.zeros(6), after)

    assert gain((0.005, 0.001)) == pytest.approx(0.7 * np.log(9 / 5), rel=1e-3)
    assert gain((0.305, 0.301)) == pytest.approx(0.7 * np.log(309 / 305), rel=1e-2)


def test_no_guarded_move_takes_a_link_to_the_table(arm):
    task, random, data = Hover(arm), np.random.default_rng(0), mujoco.MjData(arm.model)

    def height(joints):
        data.qpos = joints
        mujoco.mj_kinematics(arm.model, data)
        radius, half_length = arm.model.geom_size[:, :2].T
        lowest = data.geom_xpos[:, 2] - np.abs(data.geom_xmat[:, 8]) * half_length - radius
        return lowest[arm.lowerable].min()

    poses = random.uniform(arm.low, arm.high, (20_000, 6))
    low = np.float32([joints for joints in poses if 0.017 < height(joints) < 0.03])
    moves = np.float32(random.choice([-1, 1], low.shape))
    guard = jax.vmap(lambda joints, move: task.guarded(chain_pose(arm, joints), None, None, move))
    guarded = np.asarray(jax.jit(guard)(low, moves))
    before, after = (
        np.array([*map(height, low + each * arm.largest_step)]) for each in (moves, guarded)
    )
    assert before.min() < 0 and after.min() > 0.012
    np.testing.assert_allclose(guarded[before > 0.025], moves[before > 0.025], atol=1e-6)
