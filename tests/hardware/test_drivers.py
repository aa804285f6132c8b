"""The robot drivers against fake controllers on 127.0.0.1. The UR's uses the real ur-rtde."""

import re
import time
from importlib.util import find_spec

import numpy as np
import pytest
from faults import CAUSES, CONTROLLERS, break_a_run
from hypothesis import given
from hypothesis import strategies as st
from rehearsal import model_of

import sim2real_jax as s2r
from deploy.drivers.abb import rapid_module
from deploy.drivers.abb_protocol import Message
from deploy.fakes.ur import FakeUr
from deploy.safety import SafeArm

needs_rtde = pytest.mark.skipif(find_spec("rtde_control") is None, reason="needs ur-rtde")
both_robots = pytest.mark.parametrize("robot", ["irb120", pytest.param("ur3e", marks=needs_rtde)])


def safe_arm(robot):
    return SafeArm(
        s2r.robot_driver(robot, "127.0.0.1"), model_of(robot), s2r.Safety(speed=1, yes=True)
    )


@both_robots
def test_a_move_arrives_through_split_replies(robot):
    goal = model_of(robot).home + np.array([0.1, -0.1, 0.05, -0.02, 0.03, 0.2])
    with CONTROLLERS[robot](model_of(robot).home) as fake, safe_arm(robot) as arm:
        assert arm.move(goal) is None
        np.testing.assert_allclose([fake.state()[0], arm.joints()], [goal, goal], atol=2e-5)


@both_robots
def test_no_controller_is_a_clear_error(robot):
    with pytest.raises(s2r.Sim2RealError, match="--host"), safe_arm(robot):
        pass


@both_robots
@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_in_mid_move_stops_everything_and_is_named(robot, fault, tmp_path):
    after = break_a_run(robot, fault, tmp_path)
    assert after.status != 0 and CAUSES[fault] in after.message and "Traceback" not in after.message
    assert after.later_moves == 0 and after.still
    assert after.summary["ending"] == "fault" and CAUSES[fault] in after.summary["reason"]
    assert after.summary["steps"] == len(after.steps) == after.frames >= 2


@needs_rtde
def test_reading_a_ur_uploads_nothing_and_leaving_ends_our_script():
    with FakeUr(model_of("ur3e").home) as fake:
        with safe_arm("ur3e") as arm:
            arm.joints()
            assert fake.uploads == 0
            arm.take_control()
            time.sleep(0.6)
            assert fake.playing, "the watchdog is fed while the arm waits"
        time.sleep(0.4)
        assert fake.uploads == 1 and not fake.playing


@needs_rtde
@pytest.mark.parametrize(
    ("question", "answer", "message"),
    [
        ("is in remote control", "false", "Remote Control"),
        ("get robot model", "UR10", "not a UR3e"),
    ],
)
def test_a_ur_in_local_control_or_of_another_size_is_left_alone(question, answer, message):
    with FakeUr(model_of("ur3e").home) as fake:
        fake.answers[question] = answer
        with pytest.raises(s2r.Sim2RealError, match=message), safe_arm("ur3e") as arm:
            arm.take_control()
        assert fake.uploads == 0


@given(
    st.lists(st.floats(-400, 400), min_size=6, max_size=6), st.integers(0, 45), st.integers(1, 255)
)
def test_abb_messages_keep_their_length_and_angles_and_show_any_changed_byte(
    degrees, place, change
):
    data = bytearray(Message("M", 89, np.radians(degrees), 0.4).encode())
    assert len(data) == 47
    np.testing.assert_allclose(np.degrees(Message.decode(bytes(data)).joints), degrees, atol=5.1e-4)
    data[place] ^= change
    assert Message.decode(bytes(data)) is None


def test_the_rapid_module_has_the_models_limits_and_only_an_address_from_the_user():
    source, model = rapid_module("127.0.0.1", 4000), model_of("irb120")
    assert source.startswith("MODULE") and ':= "127.0.0.1";' in source and ":= 4000;" in source
    for name, limits in (("lowest", model.low), ("highest", model.high)):
        numbers = re.search(rf"{name}\{{6\}} := \[(.*)\]", source)[1].split(",")
        np.testing.assert_allclose(np.radians(np.float64(numbers)), limits)
    with pytest.raises(s2r.Sim2RealError, match="not an IPv4"):
        rapid_module('1"; Stop; !')
