<!-- PAL TIAGo's arm and parallel gripper, with the torso held at 0.25 m, at a table 0.5 m high.
     x and y are those of the mobile base. Dimensions follow PAL Robotics' description. -->
<mujoco model="tiago">
  <compiler angle="degree" eulerseq="XYZ"/>
  <default>
    <joint axis="0 0 1"/>
    <geom type="capsule" rgba="1 1 1 1"/>
    <default class="dark">
      <geom rgba="0.1 0.1 0.1 1"/>
    </default>
  </default>
  <custom>
    <numeric name="target_x" data="0.52 0.72"/>
    <numeric name="target_y" data="-0.3 0.3"/>
    <numeric name="target_radius" data="0.5 0.85"/>
    <numeric name="camera_side_degrees" data="0"/>
    <numeric name="camera_aim" data="0.4 0.1 0.3"/>
    <numeric name="table_height" data="0.5"/>
    <numeric name="grasp_area" data="0.46 0.66 -0.1 0.5"/>
    <numeric name="grasp_turn_degrees" data="58"/>
    <numeric name="tool_offset" data="0.2034"/>
  </custom>
  <worldbody>
    <body name="base" pos="0 0 -0.5">
      <geom class="dark" fromto="-0.06 0 0.39 -0.06 0 0.75" size="0.095"/>
      <body name="torso" pos="-0.062 0 1.1385">
        <geom fromto="-0.04 0.055 -0.36 -0.04 0.055 -0.11" size="0.115"/>
        <geom fromto="-0.04 -0.055 -0.36 -0.04 -0.055 -0.11" size="0.115"/>
        <geom fromto="0.205 0.035 0.125 0.205 -0.035 0.125" size="0.095"/>
        <body name="shoulder" pos="0.15505 0.014 -0.151" euler="0 0 -90">
          <joint name="arm_1" range="0 157.5"/>
          <geom fromto="0.01 0.01 -0.02 0.12 0.02 -0.025" size="0.06"/>
          <body name="shoulder_lift" pos="0.125 0.0195 -0.031" euler="90 0 0">
            <joint name="arm_2" range="-90 62.5"/>
            <geom class="dark" fromto="0 0 0.005 0.03 0 0.005" size="0.05"/>
            <body name="upper_arm" pos="0.0895 0 -0.0015" euler="-90 0 90">
              <joint name="arm_3" range="-202.5 90"/>
              <geom class="dark" fromto="0 0 -0.04 -0.018 0.005 -0.22" size="0.052"/>
              <body name="forearm" pos="-0.02 -0.027 -0.222" euler="-90 -90 0">
                <joint name="arm_4" range="-22.5 135"/>
                <geom class="dark" fromto="0 0 0.027 -0.14 0.02 0.027" size="0.052"/>
                <body name="wrist" pos="-0.162 0.02 0.027" euler="0 -90 0">
                  <joint name="arm_5" range="-120 120"/>
                  <geom fromto="0 0 0.04 0 0 0.13" size="0.063" rgba="0.9 0.9 0.9 1"/>
                  <body name="pivot" pos="0 0 0.15" euler="0 -90 -90">
                    <joint name="arm_6" range="-81 81"/>
                    <geom fromto="0 0 0 0.035 0 0" size="0.035" rgba="0.9 0.9 0.9 1"/>
                    <body name="gripper" euler="90 0 90">
                      <joint name="arm_7" range="-120 120"/>
                      <geom fromto="0 0 0.1 0 0 0.14" size="0.045"/>
                      <geom fromto="0 0.04 0.15 0 0.04 0.277" size="0.018" rgba="0 0 0 1"/>
                      <geom fromto="0 -0.04 0.15 0 -0.04 0.277" size="0.018" rgba="0 0 0 1"/>
                      <site name="tool" pos="0 0 0.28" group="5"/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <!-- Neighbours whose rounded shapes come close although the real links cannot meet. -->
  <contact>
    <exclude body1="base" body2="torso"/>
    <exclude body1="base" body2="shoulder"/>
    <exclude body1="base" body2="shoulder_lift"/>
    <exclude body1="torso" body2="shoulder"/>
    <exclude body1="torso" body2="shoulder_lift"/>
    <exclude body1="shoulder" body2="upper_arm"/>
    <exclude body1="wrist" body2="gripper"/>
  </contact>
  <keyframe>
    <key name="home" qpos="1.4 0.5 -1.2 1.5 0.6 0 -0.2"/>
  </keyframe>
</mujoco>
