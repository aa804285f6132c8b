from pathlib import Path

import mujoco
import numpy as np
import pytest
import trimesh

import sim2real_jax as s2r
from deploy.arm_model import ArmModel
from envs_mjx.arm import load_arm
from envs_mjx.robots.fitting import fit_capsules
from envs_mjx.robots.reading import read_arm
from envs_mjx.scene import published_camera
from envs_mjx.workspace import Workspace

URDF = Path(__file__).parents[2] / "scripts" / "examples" / "seven_joints.urdf"


def changed(robot, **choices):
    return s2r.robot_model(robot, s2r.Settings(arm=s2r.ArmSettings(**choices))).mjcf


def test_a_urdf_with_a_packages_mesh_moves_as_in_mujoco_and_starts_tool_down(tmp_path):
    file = tmp_path / "my_arm" / "urdf" / "Arm.URDF"
    file.parent.mkdir(parents=True)
    trimesh.creation.box((0.05, 0.03, 0.1)).export(file.parents[1] / "hand.stl")
    mesh = '<mesh filename="package://my_arm/hand.stl"/>'
    file.write_text(URDF.read_text().replace('<cylinder radius="0.025" length="0.1"/>', mesh))
    ours, theirs = ArmModel(changed(file)), mujoco.MjModel.from_xml_path(str(URDF))
    data = mujoco.MjData(theirs)
    for data.qpos in np.random.default_rng(0).uniform(ours.low, ours.high, (20, 7)):
        mujoco.mj_kinematics(theirs, data)
        hand = data.body("hand")
        np.testing.assert_allclose(
            ours.tool(data.qpos), hand.xpos + 0.1 * hand.xmat[2::3], atol=1e-4
        )
    assert ours.posed(ours.home).site("tool").xmat[8] < -0.98
    assert ours.refusal(ours.home, ours.home) is None


def test_a_capsule_is_found_again_and_a_box_lies_within_its_padded_capsules():
    (found,) = fit_capsules([(trimesh.creation.capsule(0.2, 0.04), np.array([1, 0, 0]))])
    np.testing.assert_allclose(np.abs(found.ends), [[0, 0, 0.1]] * 2, atol=0.004)
    assert found.radius == pytest.approx(0.04, abs=0.002) and tuple(found.colour) == (1, 0, 0)
    box = trimesh.creation.box((0.2, 0.1, 0.04))
    outside = [
        np.linalg.norm(box.vertices[:, None] - np.linspace(*each.ends, 200), axis=-1).min(1)
        - each.radius
        - each.protrusion
        for each in fit_capsules([(box, np.ones(3))])
    ]
    assert np.min(outside, 0).max() < 1e-3


def test_the_lite6_keeps_its_home_and_its_flange(shared):
    file = shared / "data" / "robots" / "lite6" / "scene.xml"
    ours, theirs = ArmModel(changed(file)), mujoco.MjModel.from_xml_path(str(file))
    data = mujoco.MjData(theirs)
    data.qpos = theirs.key("home").qpos
    mujoco.mj_kinematics(theirs, data)
    np.testing.assert_allclose(ours.tool(ours.home), data.site("attachment_site").xpos, atol=1e-4)


def test_choices_move_the_table_the_tool_and_the_workspace():
    usual = ArmModel(changed("irb120"))
    model = ArmModel(
        changed("irb120", table_height=-0.05, tool_offset=0.15, workspace=(0, 0.9, -0.1, 0.1))
    )
    np.testing.assert_allclose(
        model.tool(model.home) - usual.tool(usual.home), (0.05, 0, 0.05), atol=1e-5
    )
    ends, radii = model.capsules(model.home)
    assert (ends[..., 0].max(1) + radii).max() >= model.tool(model.home)[0]
    reached = Workspace.of(model.mujoco).spots[:, 0]
    assert reached.min() > 0.1 and 0.5 < reached.max() < 0.75


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"workspace": (1.0, 1.2, -0.1, 0.1)}, "reaches 0% of the goals"),
        ({"workspace": (200, 400, -300, 300)}, "from -3 to 3"),
        ({"home_degrees": (0, 0, 0)}, "6 joints"),
        ({"home_degrees": (0, 0, 90, 0, 0, 0)}, "joint 3 has its home at 90"),
        ({"table_height": 0.7}, "touches the table"),
    ],
)
def test_a_choice_that_cannot_work_is_named(choices, message):
    with pytest.raises(s2r.Sim2RealError, match=message):
        changed("irb120", **choices)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<parent link="upper_arm_2"/>', '<parent link="shoulder"/>', "branch after the first 1"),
        ('"joint_3" type="revolute"', '"joint_3" type="prismatic"', "'joint_3' fixed"),
        ('xyz="0 0 0.17"', 'xyz="0 0 170"', "in metres"),
        ('<cylinder radius="0.025" length="0.1"/>', '<mesh filename="gone.stl"/>', "gone.stl"),
        ("</robot>", "", "no element found"),
    ],
)
def test_a_model_that_is_not_a_serial_arm_is_named_with_the_cause(tmp_path, old, new, message):
    (file := tmp_path / "arm.urdf").write_text(URDF.read_text().replace(old, new))
    with pytest.raises(s2r.Sim2RealError, match=rf"arm\.urdf.*{message}"):
        s2r.robot_model(file)


def test_an_mjcf_file_of_any_name_finds_its_meshes(tmp_path):
    trimesh.creation.box([0.1, 0.2, 0.3]).export(tmp_path / "box.stl")
    mesh = (
        '<asset><mesh name="box" file="box.stl"/></asset><worldbody><geom type="mesh" mesh="box"/>'
    )
    (file := tmp_path / "Arm.XML").write_text(
        s2r.built_in_models()["ur3e"].replace("<worldbody>", mesh)
    )
    extents = [surface.extents for surface, _ in read_arm(file, None).links[0]]
    assert any(np.allclose(each, [0.1, 0.2, 0.3], atol=1e-5) for each in extents)


@pytest.mark.slow
def test_the_plain_camera_frames_an_imported_arms_workspace():
    arm = load_arm(s2r.robot_model(URDF).mjcf)
    points = np.vstack([np.pad(arm.workspace.spots, ((0, 0), (0, 1))), arm.lookout[1]])
    reach = np.abs(published_camera(arm).project(points) - 31.5).max() / 32
    assert reach == pytest.approx(0.8, abs=0.03)
