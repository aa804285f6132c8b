<!-- Universal Robots UR3e with a two-finger gripper, in the controller's base frame.
     Joint ranges are those of a table-top cell, narrower than the robot's own. -->
<mujoco model="ur3e">
  <compiler angle="degree"/>
  <default>
    <joint axis="0 0 1"/>
    <geom type="capsule" rgba="0.45 0.45 0.47 1"/>
    <default class="tube">
      <geom rgba="0.85 0.85 0.85 1"/>
    </default>
    <default class="cap">
      <geom type="sphere" rgba="0.45 0.65 0.9 1" contype="0" conaffinity="0"/>
    </default>
  </default>
  <custom>
    <numeric name="target_x" data="-0.5 0.5"/>
    <numeric name="target_y" data="-0.5 0"/>
    <numeric name="target_radius" data="0.2 0.55"/>
    <numeric name="camera_side_degrees" data="-90"/>
    <numeric name="tool_offset" data="0.1"/>
  </custom>
  <worldbody>
    <body name="base">
      <geom fromto="0 0 0 0 0 0.04" size="0.06"/>
      <body name="shoulder" pos="0 0 0.15185">
        <joint name="joint_1" range="-30 210"/>
        <geom fromto="0 0 -0.06 0 0 0.006" size="0.047"/>
        <geom class="cap" pos="0 0 0.016" size="0.046"/>
        <body name="upper_arm" euler="90 0 0">
          <joint name="joint_2" range="-180 0"/>
          <geom fromto="0 0 0.05 0 0 0.13" size="0.047"/>
          <geom class="cap" pos="0 0 0.14" size="0.046"/>
          <geom class="tube" fromto="-0.075 0 0.12 -0.175 0 0.12" size="0.038"/>
          <geom fromto="-0.24355 0 0.035 -0.24355 0 0.13" size="0.041"/>
          <geom class="cap" pos="-0.24355 0 0.139" size="0.04"/>
          <body name="forearm" pos="-0.24355 0 0">
            <joint name="joint_3" range="0 160"/>
            <geom class="tube" fromto="-0.06 0 0.027 -0.165 0 0.027" size="0.03"/>
            <geom fromto="-0.2132 0 0.02 -0.2132 0 0.1" size="0.033"/>
            <geom class="cap" pos="-0.2132 0 0.011" size="0.032"/>
            <body name="wrist_1" pos="-0.2132 0 0.13105">
              <joint name="joint_4" range="-270 90"/>
              <geom fromto="0 0.008 0 0 -0.06 0" size="0.033"/>
              <geom class="cap" pos="0 0.017 0" size="0.032"/>
              <body name="wrist_2" pos="0 -0.08535 0" euler="90 0 0">
                <joint name="joint_5" range="-180 0"/>
                <geom fromto="0 -0.008 0 0 0.035 0" size="0.033"/>
                <geom class="cap" pos="0 -0.017 0" size="0.032"/>
                <body name="gripper" pos="0 0.0921 0" euler="-90 0 0">
                  <joint name="joint_6" range="-180 180"/>
                  <geom class="tube" fromto="0 0 -0.024 0 0 -0.018" size="0.032"/>
                  <geom fromto="-0.014 0 0.02 0.014 0 0.02" size="0.025" rgba="0.08 0.08 0.08 1"/>
                  <geom fromto="0.025 0 0.048 0.025 0 0.092" size="0.01" rgba="0.95 0.9 0.75 1"/>
                  <geom fromto="-0.025 0 0.048 -0.025 0 0.092" size="0.01" rgba="0.95 0.9 0.75 1"/>
                  <site name="tool" pos="0 0 0.1" group="5"/>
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
    <exclude body1="base" body2="shoulder"/>
    <exclude body1="base" body2="upper_arm"/>
    <exclude body1="forearm" body2="wrist_2"/>
    <exclude body1="wrist_1" body2="gripper"/>
  </contact>
  <keyframe>
    <key name="home" qpos="1.570796 -1.570796 1.570796 -1.570796 -1.570796 0"/>
  </keyframe>
</mujoco>
