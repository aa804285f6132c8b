"""How an action moves the joints: at once, or through MJX's dynamics by servos or torques.

Gravity is compensated, as an industrial controller does. The links weigh what water would.
"""

from functools import cache

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from deploy.safety.arm_model import STEP_FRACTION
from envs_mjx.arrays import Joints, materialize, rotate
from envs_mjx.robots.arm import Arm, mjx, on_local_device, quiet_mjx, world_frames
from envs_mjx.settings import Control

STEP_S, SUBSTEPS = 0.25, 5
TORQUE_FRACTION = 0.3  # The published largest torque: newton metres for each radian of range.
# With this friction, the largest torque's top speed is one largest step in each step.
MOTOR_DAMPING = TORQUE_FRACTION / STEP_FRACTION * STEP_S
SERVO_STIFFNESS, SERVO_DAMPING = 600.0, 60.0
# What `mjx.step` does after the kinematics, for a model with no constraints.
DYNAMICS = (
    *(mjx.com_pos, mjx.crb, mjx.factor_m, mjx.transmission),
    *(mjx.fwd_velocity, mjx.fwd_actuation, mjx.fwd_acceleration),
)


def drive(
    arm: Arm, control: Control, joints: Joints, speeds: Joints, action: Joints
) -> tuple[Joints, Joints]:
    """Return the angles and speeds one step later. The caller checks limits and collisions."""
    goal = joints + action * arm.largest_step
    if control == "position":
        return goal, speeds
    model, blank = _on_device(arm, control)
    command = goal if control == "servo" else action * TORQUE_FRACTION * (arm.high - arm.low)

    def substep(_: int, motion: tuple[Joints, Joints]) -> tuple[Joints, Joints]:
        with quiet_mjx(), jax.default_matmul_precision("highest"):
            data = _posed(arm, blank.replace(qpos=motion[0], qvel=motion[1], ctrl=command))
            for stage in DYNAMICS:
                data = stage(model, data)
            data = mjx.euler(model, data.replace(qacc=data.qacc_smooth))
        return data.qpos, data.qvel

    return jax.lax.fori_loop(0, SUBSTEPS, substep, (joints, speeds))


def _posed(arm: Arm, data: mjx.Data) -> mjx.Data:
    """Fill in the frames that the dynamics read.

    On a CPU, `mjx.step` would spend nine tenths of its time on these, since XLA computes each link
    anew for every link after it.
    """
    model, local = arm.model, mjx.kinematics(arm.unchained_model, data)
    frames = world_frames(local.xmat, local.xpos, model.body_parentid)
    rotations, positions = map(materialize, frames)
    above, origins = rotations[model.body_parentid], positions[model.body_parentid]
    return data.replace(
        xmat=rotations,
        xpos=positions,
        ximat=materialize(above @ local.ximat),
        xipos=materialize(origins + rotate(above, local.xipos)),
        xanchor=origins[model.jnt_bodyid] + rotate(above[model.jnt_bodyid], local.xanchor),
        xaxis=rotate(above[model.jnt_bodyid], local.xaxis),
    )


def coasting(arm: Arm, control: Control, speeds: Joints) -> Joints:
    """Estimate how much farther the joints would move with no action."""
    if control != "torque":
        return jnp.zeros_like(speeds)
    return speeds * driven_model(arm, control).dof_M0.astype(np.float32) / MOTOR_DAMPING


@cache
def driven_model(arm: Arm, control: Control) -> mujoco.MjModel:
    """Return the arm's model with a servo or a motor on each joint."""
    spec, servo = mujoco.MjSpec.from_string(arm.mjcf), control == "servo"
    spec.option.timestep, spec.option.gravity = STEP_S / SUBSTEPS, [0, 0, 0]
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    for joint in spec.joints:
        motor = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        if servo:
            motor.set_to_position(SERVO_STIFFNESS)
    model = spec.compile()
    model.dof_damping = SERVO_DAMPING if servo else MOTOR_DAMPING
    return model


@cache
def _on_device(arm: Arm, control: Control) -> tuple[mjx.Model, mjx.Data]:
    model = driven_model(arm, control)
    with jax.ensure_compile_time_eval():  # The first call comes from inside a trace.
        return mjx.put_model(model, **on_local_device()), mjx.make_data(model, **on_local_device())
