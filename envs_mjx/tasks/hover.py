"""The reach task as the tracking policy learns it: to the millimetre, and pointing down."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from deploy.kinematics import Kinematics
from deploy.safety.jaws import finger_sides
from envs_mjx.arrays import Flag, Joints, Scalar, Vector, dot, length
from envs_mjx.randomization.props import Prop
from envs_mjx.randomization.ranges import SHAPES
from envs_mjx.rendering.camera import UP
from envs_mjx.robots.arm import Arm, Pose
from envs_mjx.robots.collision import Box
from envs_mjx.robots.reachability import ArmOnTable
from envs_mjx.tasks.reach import Reach, State
from envs_mjx.tasks.types import Belief, Grip

FINEST_DISTANCE, FINEST_TILT = 0.004, 0.06  # Below these, the logarithms level off.
GOAL_DISTANCE, GOAL_TILT = 0.01, 0.1
FREE_TRAVEL = 0.3  # The fraction of half its range that a joint may be from home at no cost.
REFUSAL_FACTOR = 3.3  # The rewards here are about this many times larger than those of `Reach`.
MAX_TARGET_SCALE = 1.5  # Of the usual target's size. The controller is not told the size.
TOP_SHADE = 0.9
TABLE_SLACK = 0.002  # Metres over the margin, for the curve of a move.
START_POSES, MAX_BEHIND_BASE = 2048, 0.1


def tilt(pose: Pose) -> Scalar:
    """Return the tool's tilt from straight down, as a chord: for small angles, that is radians."""
    return length(pose.pointing + UP)


def limited_descent(move: Joints, rises: Joints, room: Scalar) -> Joints:
    """Return the nearest move that lowers a point by at most `room`, given each joint's effect."""
    excess = jnp.maximum(-dot(rises, move) - room, 0.0)
    move += rises * excess / (dot(rises, rises) + 1e-9)
    return move / jnp.maximum(jnp.max(jnp.abs(move)), 1.0)


class Hover(Reach):
    anywhere: float = 0.0  # The probability that an episode starts far from home.

    @property
    def action_size(self) -> int:
        return self.arm.joint_count

    def true_belief(self, state: State) -> Belief:
        return Belief(state.target.centre, state.target.yaw, state.present)

    def waypoint(self, pose: Pose, belief: Belief, grip: Grip | None) -> Vector:
        """Return the point above the object, or with none, a point clear of the camera's view."""
        hover = jnp.concatenate([belief.centre[:2], jnp.full(1, self.settings.goal_height)])
        return jnp.where(belief.exists, hover, self.arm.lookout[1])

    def extra_features(self, pose: Pose, belief: Belief, grip: Grip | None) -> Array:
        """Return what the controller observes besides the way to the `waypoint`."""
        return jnp.zeros(0)

    def guarded(self, pose: Pose, belief: Belief, grip: Grip | None, action: Array) -> Array:
        """Return the action that is carried out for the controller's."""
        return self._over_table(pose, jnp.clip(action, -1.0, 1.0))

    def shown(self, pose: Pose, grip: Grip | None) -> Pose:
        """Return the pose with the fingers at their opening."""
        return pose

    def target_props(self, state: State, target: Prop, recoloured: Array) -> tuple[Prop, ...]:
        if (part := self.settings.part) is None:
            return (target,)
        # The renderer's own shading is to give its top the colour that the photos showed.
        top = jnp.array(part.colour) * (part.ambient + (1 - part.ambient) * part.light[2])
        colour = jnp.where(top < 0, target.colour, top / TOP_SHADE)
        return (Prop(state.target, jnp.int32(SHAPES.index(part.shape)), colour, target.opacity),)

    def at_goal(self, state: State) -> Flag:
        return state.present & (state.distance < GOAL_DISTANCE) & (tilt(state.pose) < GOAL_TILT)

    def reward(
        self,
        before: Array,
        after: Array,
        angle: Array,
        at_goal: Array,
        refused: Array,
        steps: Array,
    ) -> Array:
        """There is no bonus near the goal: it would drown the reward for the last millimetres."""
        refusal = REFUSAL_FACTOR * self.settings.refusal_cost * refused
        return self.settings.progress_reward * (before - after) - refusal

    def shaping(self, before: State, action: Joints, after: State) -> Scalar:
        def cost(state: State) -> Scalar:
            precision = settings.precision_reward * jnp.log(state.distance + FINEST_DISTANCE)
            aims = precision + self._tilt_cost(state.pose)
            return self._posture_cost(state.pose) + state.present * aims

        settings = self.settings
        return cost(before) - cost(after) - settings.move_cost * jnp.sum(action**2)

    def start_joints(self, near_home: Joints, key: Array) -> Joints:
        chance, place = jax.random.uniform(jax.random.fold_in(key, 1), (2,))
        poses = jnp.asarray(start_poses(self.arm.mjcf))
        far = poses[(place * len(poses)).astype(jnp.int32)]
        return jnp.where(chance < self.anywhere, far, near_home)

    def _over_table(self, pose: Pose, move: Joints) -> Joints:
        """Return the nearest move that lowers no link into the table's margin, to first order.

        A controller that is only ever refused there learns to try such moves, and stalls.
        """
        arm, kept = self.arm, self.arm.lowerable
        kept = kept[finger_sides(arm.model)[kept] == 0]  # A pick's fingers may go lower.
        shapes = (pose.shapes.start, pose.shapes.end)
        ends = jnp.concatenate([jnp.take(each, kept, 0) for each in shapes])
        clearance = np.tile((arm.model.geom_size[:, 0] + arm.padding)[kept], 2).astype(np.float32)
        room = jnp.maximum(ends[:, 2] - clearance - self._margin - TABLE_SLACK, 0.0)
        carries = arm.model.jnt_bodyid <= np.tile(arm.model.geom_bodyid[kept], 2)[:, None]
        axes, levers = pose.joint_axes, ends[:, None] - pose.joint_anchors
        rises = axes[:, 0] * levers[..., 1] - axes[:, 1] * levers[..., 0]
        rises *= carries * arm.largest_step
        worst = jnp.argmax(-dot(rises, move) - room)
        move = limited_descent(move, jnp.take(rises, worst, 0), jnp.take(room, worst, 0))
        return move / jnp.maximum(jnp.max(-dot(rises, move) / (room + TABLE_SLACK / 4)), 1.0)

    def _tilt_cost(self, pose: Pose) -> Scalar:
        return self.settings.tilt_reward * (jnp.log(tilt(pose) + FINEST_TILT) + 2 * tilt(pose))

    def _posture_cost(self, pose: Pose, joints: slice = slice(None)) -> Scalar:
        """Without it, an arm that starts folded over reaches backwards and gets stuck."""
        from_home = 2 * jnp.abs(pose.joints - self.arm.home) / (self.arm.high - self.arm.low)
        from_home = from_home[joints]
        return self.settings.posture_reward * jnp.sum(jnp.maximum(from_home - FREE_TRAVEL, 0) ** 2)

    def _gap_to_target(self, pose: Pose, target: Box, present: Flag) -> Scalar:
        settings = self.settings
        if settings.part is not None:
            return super()._gap_to_target(pose, target, present)
        clear = settings.goal_height - 2 * settings.margin - _overhang(self.arm)
        half = jnp.clip(clear, settings.target_size, MAX_TARGET_SCALE * settings.target_size) / 2
        tall = Box(target.centre.at[2].set(half), jnp.full(3, half), target.yaw)
        return super()._gap_to_target(pose, tall, present)


@cache
def _overhang(arm: Arm) -> float:
    """Return how far the gripper's capsules extend beyond the tool point."""
    model, data = arm.model, Kinematics(arm.model).posed(arm.model.qpos0)
    tool, (radius, half_length) = data.site("tool"), model.geom_size[:, :2].T
    ahead = (data.geom_xpos - tool.xpos) @ tool.xmat[2::3] + radius + arm.padding
    ahead += half_length * np.abs(data.geom_xmat[:, 2::3] @ tool.xmat[2::3])
    return float(ahead[model.geom_bodyid == model.site("tool").bodyid].max(initial=0))


@cache
def start_poses(mjcf: str) -> np.ndarray:
    """Return random collision-free joint angles whose tool is on the targets' side of the base."""
    robot, random = ArmOnTable(mjcf), np.random.default_rng(0)
    side = np.radians(robot.mujoco.numeric("camera_side_degrees").data[0])
    poses: list[np.ndarray] = []
    for far in random.uniform(robot.low, robot.high, (20 * START_POSES, len(robot.low))):
        joints = robot.home + random.uniform() ** 0.4 * (far - robot.home)
        if not robot.touches(joints):
            x, y, z = robot.tool(joints)
            if x * np.cos(side) + y * np.sin(side) > -MAX_BEHIND_BASE and z > 0.1:
                poses.append(joints)
        if len(poses) == START_POSES:
            break
    return np.array([robot.home, *poses], np.float32)
