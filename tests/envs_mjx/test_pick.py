"""The pick task's fingers and guards, on poses from the inverse kinematics."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sim2real_jax as s2r
from deploy.safety.arm_model import ArmModel
from envs_mjx.keys import new_key
from envs_mjx.robots.arm import load_arm
from envs_mjx.tasks.pick import Pick
from sim2real_jax.parts.estimate import plain_part
from sim2real_jax.stages.part import with_part

pytestmark = pytest.mark.unoptimized

SETTINGS = s2r.changed(s2r.Settings(), {"task": "pick"})
SPOT, CLOSE = np.array([0.33, 0.0]), np.eye(7)[6]


def with_box(size):
    return replace(SETTINGS, task=replace(SETTINGS.task, part=plain_part("cube", size, None)))


@pytest.fixture(scope="module")
def picking_mjcf():
    return s2r.robot_model("irb120", SETTINGS).mjcf


@pytest.fixture(scope="module")
def model(picking_mjcf):
    return ArmModel(picking_mjcf)


def over(model, height, tilt_degrees=0):
    """Return the IRB120's angles with the tool point over `SPOT`, and its fingers along y."""
    down = Rotation.from_euler("y", np.radians(tilt_degrees)).apply([0, 0, -1])
    return model.solve(model.home, np.append(SPOT, height), down, np.eye(3)[1]).joints


@pytest.fixture(scope="module")
def act(picking_mjcf):
    """Guard and take each action in turn, with a 4 cm block at `SPOT` plus an offset."""
    task = Pick(load_arm(picking_mjcf), with_box((0.04, 0.04, 0.04)).task)
    fresh = jax.jit(task.reset)(new_key(0))

    @jax.jit
    def step(state, believed, action):
        belief = task.true_belief(state).replace(centre=believed)
        return task.step(state, task.guarded(state.pose, belief, state.grip, action))

    def act(joints, actions, offset=(0, 0), *, knows=True):
        centre = np.float32([*SPOT + offset, 0.02])
        target = fresh.target.replace(centre=centre, yaw=np.float32(0))
        state = fresh.replace(pose=pose(np.float32(joints)), target=target, present=np.True_)
        for action in actions:
            believed = centre if knows else np.float32([*SPOT, 0.02])
            state, outcome = step(jax.device_get(state), believed, np.float32(action))
        return state, outcome

    pose = jax.jit(task.arm.pose)
    return act


def moves(model, start, end, count, fingers):
    return [np.append((end - start) / count / model.largest_step, fingers)] * count


def test_a_grasped_part_rises_with_the_tool_and_is_never_let_go(act, model):
    low, high = over(model, 0.016), over(model, 0.1)
    state, outcome = act(low, [CLOSE, *moves(model, low, high, 8, fingers=-1)])
    assert outcome.terminated and state.grip.opening == pytest.approx(0.04)
    np.testing.assert_allclose(state.target.centre, [*SPOT, 0.104], atol=1e-3)


def test_fingers_that_close_on_nothing_open_again_and_lift_nothing(act, model):
    low = over(model, 0.016)
    missed, _ = act(low, [CLOSE], offset=(0.06, 0), knows=False)
    assert missed.grip.closed and missed.grip.opening == 0
    again, outcome = act(low, [CLOSE, CLOSE], offset=(0.06, 0), knows=False)
    assert again.grip.opening == pytest.approx(0.085) and not outcome.terminated


def test_a_closing_step_does_not_press_the_part_into_the_table(act, model):
    start = over(model, 0.025)
    state, _ = act(start, moves(model, start, over(model, 0.015), 1, fingers=1))
    assert state.grip.closed and state.pose.tool[2] > 0.0245


@pytest.mark.parametrize(
    ("offset", "tilt", "lowest"), [((0, 0), 0, 0.014), ((0, 0.03), 0, 0.047), ((0, 0), 12, 0.047)]
)
def test_the_fingers_stay_over_a_part_until_they_are_lined_up(act, model, offset, tilt, lowest):
    start, end = over(model, 0.07, tilt), over(model, 0.0, tilt)
    state, _ = act(start, moves(model, start, end, 7, fingers=-1), offset)
    assert state.pose.tool[2] == pytest.approx(lowest, abs=0.0015)


@pytest.mark.parametrize(
    ("size", "cause"), [((0.09, 0.075, 0.04), "75 mm wide"), ((0.08, 0.05, 0.004), "too flat")]
)
def test_a_part_that_the_fingers_cannot_take_is_refused(picking_mjcf, size, cause):
    with pytest.raises(s2r.Sim2RealError, match=cause):
        with_part(with_box(size), None, picking_mjcf)


@pytest.mark.parametrize(("roll", "turn"), [(300, 30), (380, -60), (-380, 30)])
def test_the_fingers_turn_the_other_way_at_the_last_joints_limit(picking_mjcf, model, roll, turn):
    """A block needs 30 degrees more of the last joint, which ends at 400."""
    task = Pick(load_arm(picking_mjcf), with_box((0.04, 0.04, 0.04)).task)
    joints = np.append(over(model, 0.1)[:5], np.radians(roll))
    across = model.tool_pose(joints + np.radians(30) * np.eye(6)[5])[1][:, 1]
    twist = task._twist(task.arm.pose(np.float32(joints)), np.arctan2(across[1], across[0]))
    assert -np.degrees(twist) == pytest.approx(turn, abs=0.5)  # The joint's axis points down.
