"""A gripper, a part and the table under MuJoCo's contacts. Importing this does not start JAX.

The arm is under position control, so only the gripper is simulated: it is pulled along the path
of the tool point.
"""

import mujoco
import numpy as np

from deploy.kinematics import ToolPose
from deploy.safety.jaws import Jaws

MOVE_S, GRIP_S, HOLD_S = 0.2, 0.6, 1.0
GRIP_NEWTONS, CRASH_NEWTONS = 20.0, 40.0
LEAST_LIFT = 0.05  # Metres, of the part's centre.
TIMESTEP, STEPS_AT_ONCE = 0.002, 2
PALM_DEPTH = 0.04
SCENE = """
<mujoco>
  <option timestep="{timestep}" cone="elliptic" impratio="10" integrator="implicitfast"/>
  <default>
    <geom friction="0.8 0.01" condim="4" solref="0.005 1"/>
    <equality solref="0.005 1"/>
    <default class="gripper">
      <geom type="box" conaffinity="0"/>
      <joint type="slide" range="0 {half_stroke}" armature="1" damping="200"/>
    </default>
  </default>
  <worldbody>
    <geom name="table" type="plane" size="0 0 1"/>
    <body name="part"><freejoint/><geom type="{shape}" size="{size}" mass="0.1"/></body>
    <body name="goal" mocap="true"/>
    <body name="gripper" childclass="gripper" gravcomp="1">
      <freejoint/>
      <geom size="{palm}" pos="0 0 {palm_z}" mass="2"/>
      <body pos="0 {finger_y} {finger_z}" gravcomp="1">
        <joint name="left" axis="0 -1 0"/><geom size="{finger}" mass="0.05"/>
      </body>
      <body pos="0 -{finger_y} {finger_z}" gravcomp="1">
        <joint name="right" axis="0 1 0"/><geom size="{finger}" mass="0.05"/>
      </body>
    </body>
  </worldbody>
  <equality><weld body1="goal" body2="gripper"/><joint joint1="left" joint2="right"/></equality>
  <actuator><motor joint="left"/><motor joint="right"/></actuator>
  <sensor><contact geom1="table" data="force" reduce="netforce"/></sensor>
</mujoco>
"""


class Contacts:
    """One episode at a time. `size` is the part's length, width and height."""

    def __init__(self, jaws: Jaws, size: tuple[float, ...], *, is_round: bool) -> None:
        def halves(*lengths: float) -> str:
            return " ".join(str(each / 2) for each in lengths)

        text = SCENE.format(
            timestep=TIMESTEP,
            half_stroke=jaws.stroke / 2,
            shape="cylinder" if is_round else "box",
            size=halves(*size[1:]) if is_round else halves(*size),
            palm=halves(jaws.palm_width, jaws.palm_length, PALM_DEPTH),
            palm_z=-jaws.finger_length - PALM_DEPTH / 2,
            finger=halves(jaws.finger_width, jaws.finger_thickness, jaws.finger_length),
            finger_y=(jaws.stroke + jaws.finger_thickness) / 2,
            finger_z=-jaws.finger_length / 2,
        )
        self._model = mujoco.MjModel.from_xml_string(text)
        self._data = mujoco.MjData(self._model)
        self._stroke, self._resting_height = jaws.stroke, size[2] / 2
        self.closed = self.crashed = False

    @property
    def opening(self) -> float:
        closing = self._data.joint("left").qpos[0] + self._data.joint("right").qpos[0]
        return float(np.clip(self._stroke - closing, 0, self._stroke))

    @property
    def centre(self) -> np.ndarray:
        return self._data.qpos[:3].copy()

    @property
    def yaw(self) -> float:
        w, x, y, z = self._data.qpos[3:7]
        return float(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))

    @property
    def lifted(self) -> bool:
        return bool(self.centre[2] >= self._resting_height + LEAST_LIFT)

    def reset(self, tool: ToolPose, spot: np.ndarray, yaw: float) -> None:
        """Start with open fingers, and the part at rest on the table at this (x, y)."""
        data = self._data
        mujoco.mj_resetData(self._model, data)
        self.closed = self.crashed = False
        self._aim(tool)
        data.qpos[:7] = *spot, self._resting_height, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
        data.qpos[7:14] = *data.mocap_pos[0], *data.mocap_quat[0]
        data.ctrl = -GRIP_NEWTONS

    def grip(self, close: bool) -> None:
        if close != self.closed:
            self.closed, self._data.ctrl = close, GRIP_NEWTONS if close else -GRIP_NEWTONS
            self.wait(GRIP_S)

    def move(self, tool: ToolPose, seconds: float = MOVE_S) -> None:
        """Take the gripper there, from rest to rest. It has `crashed` if it presses down hard."""
        data, turn = self._data, np.zeros(3)
        start, start_quat = data.mocap_pos[0].copy(), data.mocap_quat[0].copy()
        self._aim(tool)
        way = data.mocap_pos[0] - start
        mujoco.mju_subQuat(turn, data.mocap_quat[0], start_quat)
        times = np.linspace(0, 1, round(seconds / TIMESTEP / STEPS_AT_ONCE) + 1)[1:]
        for progress in times**2 * (3 - 2 * times):
            data.mocap_pos[0], data.mocap_quat[0] = start + progress * way, start_quat
            mujoco.mju_quatIntegrate(data.mocap_quat[0], turn, progress)
            mujoco.mj_step(self._model, data, STEPS_AT_ONCE)
            self.crashed |= bool(abs(data.sensordata[2]) > CRASH_NEWTONS)

    def wait(self, seconds: float = HOLD_S) -> None:
        mujoco.mj_step(self._model, self._data, round(seconds / TIMESTEP))

    def _aim(self, tool: ToolPose) -> None:
        self._data.mocap_pos[0] = tool[0]
        mujoco.mju_mat2Quat(self._data.mocap_quat[0], np.ravel(tool[1]).astype(float))
