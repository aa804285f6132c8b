<!-- ABB IRB120 with a two-finger gripper, in the controller's base frame. -->
<mujoco model="irb120">
  <compiler angle="degree"/>
  <default>
    <geom type="capsule" rgba="0.9 0.45 0.1 1"/>
  </default>
  <custom>
    <numeric name="target_x" data="0.2 0.4"/>
    <numeric name="target_y" data="-0.3 0.3"/>
    <numeric name="target_radius" data="0.25 0.55"/>
    <numeric name="camera_side_degrees" data="0"/>
    <numeric name="grasp_area" data="0.28 0.48 -0.24 0.36"/>
    <numeric name="grasp_turn_degrees" data="44"/>
    <numeric name="tool_offset" data="0.1"/>
  </custom>
  <worldbody>
    <body name="base">
      <geom fromto="0 0 0 0 0 0.15" size="0.09"/>
      <geom fromto="-0.135 0 0.02 -0.135 0 0.09" size="0.078"/>
      <body name="turret">
        <joint name="joint_1" axis="0 0 1" range="-165 165"/>
        <geom fromto="0 -0.038 0.288 0 0.038 0.288" size="0.071"/>
        <body name="upper_arm" pos="0 0 0.29">
          <joint name="joint_2" axis="0 1 0" range="-110 110"/>
          <geom fromto="0 0.066 0 0 0.062 0.275" size="0.044"/>
          <geom fromto="0 -0.066 0 0 -0.062 0.275" size="0.044"/>
          <body name="elbow" pos="0 0 0.27">
            <joint name="joint_3" axis="0 1 0" range="-110 70"/>
            <geom fromto="0.005 0 0 -0.03 0 0.08" size="0.056"/>
            <geom fromto="-0.03 0 0.078 0.115 0 0.072" size="0.062"/>
            <body name="forearm" pos="0 0 0.07">
              <joint name="joint_4" axis="1 0 0" range="-160 160"/>
              <geom fromto="0.18 0.02 0.007 0.295 0.02 0" size="0.046"/>
              <geom fromto="0.18 -0.02 0.007 0.295 -0.02 0" size="0.046"/>
              <body name="wrist" pos="0.302 0 0">
                <joint name="joint_5" axis="0 1 0" range="-120 120"/>
                <geom fromto="0 0 0 0.036 0 0" size="0.036"/>
                <body name="gripper" pos="0.072 0 0">
                  <joint name="joint_6" axis="1 0 0" range="-400 400"/>
                  <geom fromto="0.02 -0.014 0 0.02 0.014 0" size="0.025" rgba="0.85 0.8 0.2 1"/>
                  <geom fromto="0.048 0.025 0 0.092 0.025 0" size="0.01" rgba="0.9 0.9 0.9 1"/>
                  <geom fromto="0.048 -0.025 0 0.092 -0.025 0" size="0.01" rgba="0.9 0.9 0.9 1"/>
                  <site name="tool" pos="0.1 0 0" zaxis="1 0 0" group="5"/>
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
    <exclude body1="base" body2="turret"/>
    <exclude body1="base" body2="upper_arm"/>
    <exclude body1="upper_arm" body2="forearm"/>
    <exclude body1="forearm" body2="gripper"/>
  </contact>
  <keyframe>
    <key name="home" qpos="0 0 0 0 0 0"/>
  </keyframe>
</mujoco>
