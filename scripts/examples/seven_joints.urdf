<?xml version="1.0"?>
<!-- A made-up arm of seven joints, in primitives, to try a model file with. -->
<robot name="seven_joints">
  <material name="white"><color rgba="0.85 0.85 0.85 1"/></material>
  <material name="blue"><color rgba="0.15 0.35 0.7 1"/></material>
  <link name="base">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual>
      <origin xyz="0 0 0.06"/>
      <geometry><cylinder radius="0.075" length="0.12"/></geometry>
      <material name="white"/>
    </visual>
  </link>
  <link name="shoulder">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual>
      <origin xyz="0 0 0.1"/>
      <geometry><cylinder radius="0.06" length="0.2"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint_1" type="revolute">
    <parent link="base"/><child link="shoulder"/><origin xyz="0 0 0.12"/><axis xyz="0 0 1"/>
    <limit lower="-2.96" upper="2.96" effort="100" velocity="1.5"/>
  </joint>
  <link name="upper_arm_1">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual>
      <origin xyz="0 0 0.07"/>
      <geometry><cylinder radius="0.055" length="0.2"/></geometry>
      <material name="white"/>
    </visual>
  </link>
  <joint name="joint_2" type="revolute">
    <parent link="shoulder"/><child link="upper_arm_1"/><origin xyz="0 0 0.17"/><axis xyz="0 1 0"/>
    <limit lower="-2.09" upper="2.09" effort="100" velocity="1.5"/>
  </joint>
  <link name="upper_arm_2">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual>
      <origin xyz="0 0 0.09"/>
      <geometry><cylinder radius="0.05" length="0.18"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint_3" type="revolute">
    <parent link="upper_arm_1"/><child link="upper_arm_2"/><origin xyz="0 0 0.16"/><axis xyz="0 0 1"/>
    <limit lower="-2.96" upper="2.96" effort="100" velocity="1.5"/>
  </joint>
  <link name="forearm_1">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual>
      <origin xyz="0 0 0.065"/>
      <geometry><cylinder radius="0.047" length="0.19"/></geometry>
      <material name="white"/>
    </visual>
  </link>
  <joint name="joint_4" type="revolute">
    <parent link="upper_arm_2"/><child link="forearm_1"/><origin xyz="0 0 0.16"/><axis xyz="0 1 0"/>
    <limit lower="-2.4" upper="2.4" effort="100" velocity="1.5"/>
  </joint>
  <link name="forearm_2">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual>
      <origin xyz="0 0 0.08"/>
      <geometry><cylinder radius="0.042" length="0.16"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint_5" type="revolute">
    <parent link="forearm_1"/><child link="forearm_2"/><origin xyz="0 0 0.15"/><axis xyz="0 0 1"/>
    <limit lower="-2.96" upper="2.96" effort="100" velocity="1.5"/>
  </joint>
  <link name="wrist">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual>
      <origin xyz="0 0 0.025"/>
      <geometry><cylinder radius="0.038" length="0.09"/></geometry>
      <material name="white"/>
    </visual>
  </link>
  <joint name="joint_6" type="revolute">
    <parent link="forearm_2"/><child link="wrist"/><origin xyz="0 0 0.15"/><axis xyz="0 1 0"/>
    <limit lower="-2.09" upper="2.09" effort="100" velocity="1.5"/>
  </joint>
  <link name="hand">
    <inertial><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual>
      <origin xyz="0 0 0.05"/>
      <geometry><cylinder radius="0.025" length="0.1"/></geometry>
      <material name="blue"/>
    </visual>
  </link>
  <joint name="joint_7" type="revolute">
    <parent link="wrist"/><child link="hand"/><origin xyz="0 0 0.07"/><axis xyz="0 0 1"/>
    <limit lower="-3.05" upper="3.05" effort="100" velocity="1.5"/>
  </joint>
</robot>
