"""The pick task: line the fingers up with a part, descend, close, and lift it."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from deploy.safety.jaws import FINGER_MARGIN, MOST_FINGER_TILT, Jaws, finger_sides
from envs_mjx.arrays import Flag, Joints, Scalar, Vector, length
from envs_mjx.robots.arm import Pose
from envs_mjx.robots.collision import Box
from envs_mjx.tasks.grasp_rule import grasp_holds
from envs_mjx.tasks.hover import FINEST_DISTANCE, FINEST_TILT, Hover, limited_descent, tilt
from envs_mjx.tasks.part import Part
from envs_mjx.tasks.reach import TYPICAL_LENGTH, Outcome, State
from envs_mjx.tasks.types import Belief, Grip

LIFT, LIFT_GOAL = 0.075, 0.12  # Metres: the part counts as picked, and the arm aims higher.
LOWEST_TIPS, PALM_CLEARANCE, TOP_CLEARANCE = 0.007, 0.015, 0.02
TWIST_LEVER = 0.02  # Metres of the fingers' clearance that a radian takes up.
# The approach is a funnel. It narrows to the part's top over these metres of misalignment, and from
# there to the grasp over these fractions of the fingers' clearance.
WIDE_FUNNEL, NARROW_FUNNEL = (0.025, 0.09), (0.45, 0.85)
GRASP_REWARD, GRASP_SCALE, MISS_COST = 2.0, 0.012, 1.0
ROLL_MARGIN, LEAST_UPRIGHT = 0.1, 0.5  # Radians from the last joint's limits; its axis's z.
LEAST_HELD = 0.5  # Of the part's width. Fingers that close further have missed.


class Pick(Hover):
    """An action's last number, after those of the joints, closes the fingers if it is positive."""

    @property
    def part(self) -> Part:
        assert self.settings.part is not None
        return self.settings.part

    @property
    def jaws(self) -> Jaws:
        jaws = Jaws.of(self.arm.model)
        assert jaws is not None
        return jaws

    @property
    def action_size(self) -> int:
        return self.arm.joint_count + 1

    @property
    def grasp_height(self) -> Scalar:
        """Of the fingertips: a little under the part's middle, with the palm clear of its top."""
        high = self.part.size[2]
        under_palm = high + PALM_CLEARANCE - self.jaws.finger_length
        return jnp.maximum(jnp.maximum(0.4 * high, under_palm), LOWEST_TIPS)

    def reset(self, key: Array) -> State:
        state, no = super().reset(key), jnp.zeros((), bool)
        return self._with_goal(state.replace(grip=Grip(jnp.float32(self.jaws.stroke), no, no)))

    def step(
        self, state: State, action: Array, joint_noise: Joints | float = 0.0
    ) -> tuple[State, Outcome]:
        """The fingers move first, and then the arm."""
        grip, close, tool = state.grip, action[-1] > 0, state.pose.tool
        assert grip is not None
        closing = close & ~grip.closed
        grasped = closing & state.present & self._would_hold(state)
        holding = grasped | (close & self.is_holding(grip))
        opening = jnp.where(close, holding * self.part.size[1], self.jaws.stroke)
        centre = state.target.centre
        centre = jnp.where(holding, centre, centre.at[2].set(state.target.half_size[2]))
        state = state.replace(
            grip=Grip(opening, close, closing), target=state.target.replace(centre=centre)
        )
        after, outcome = super().step(self._with_goal(state), action[:-1], joint_noise)
        carried = after.target.replace(centre=centre + holding * (after.pose.tool - tool))
        after = self._with_goal(after.replace(target=carried))
        done = self.at_goal(after)
        return after, outcome.replace(terminated=done, truncated=outcome.truncated & ~done)

    def at_goal(self, state: State) -> Flag:
        assert state.grip is not None
        return self.has_lifted(state.pose, state.grip)

    def is_holding(self, grip: Grip) -> Flag:
        """A gripper that cannot tell its opening gives a negative one, and is trusted."""
        on_part = (grip.opening > LEAST_HELD * self.part.size[1]) & (
            grip.opening < self.jaws.stroke - FINGER_MARGIN
        )
        return grip.closed & (on_part | (grip.opening < 0))

    def has_lifted(self, pose: Pose, grip: Grip) -> Flag:
        return self.is_holding(grip) & (pose.tool[2] > self.grasp_height + LIFT)

    def is_around(self, pose: Pose, belief: Belief) -> Flag:
        """Return whether the fingers are so close to the part that the camera would mistake it."""
        low = pose.tool[2] < self.part.size[2] + TOP_CLEARANCE
        return belief.exists & low & (length((belief.centre - pose.tool)[:2]) < self._clearance)

    def shown(self, pose: Pose, grip: Grip | None) -> Pose:
        assert grip is not None
        closing = jnp.where(grip.opening < 0, 0.0, grip.opening - self.jaws.stroke)
        shift = finger_sides(self.arm.model)[:, None] * pose.across * closing / 2
        shapes = pose.shapes
        return pose.replace(
            shapes=shapes.replace(start=shapes.start + shift, end=shapes.end + shift)
        )

    def waypoint(self, pose: Pose, belief: Belief, grip: Grip | None) -> Vector:
        """Down the funnel; up once holding; and with no part in sight, straight up and away."""
        assert grip is not None
        height = self._funnel(self._misalignment(pose, belief))
        height = jnp.where(self.is_holding(grip), self.grasp_height + LIFT_GOAL, height)
        clear = self.settings.goal_height
        rising = jnp.concatenate([pose.tool[:2], jnp.full(1, clear + TOP_CLEARANCE)])
        away = jnp.where(pose.tool[2] < clear - TOP_CLEARANCE, rising, self.arm.lookout[1])
        return jnp.where(belief.exists, jnp.concatenate([belief.centre[:2], height[None]]), away)

    def extra_features(self, pose: Pose, belief: Belief, grip: Grip | None) -> Array:
        assert grip is not None
        holding = jnp.where(self.is_holding(grip), 1.0, 0.0)
        twist = jnp.where(belief.exists, self._twist(pose, belief.yaw), 0.0) * (1 - holding)
        turning = twist / (jnp.abs(twist) + 0.15)
        over = (pose.tool[2] - self.grasp_height) / TYPICAL_LENGTH
        scalars = [
            twist,
            2 * turning,
            2 * holding,
            2 * over / (jnp.abs(over) + 0.1),
            jnp.where(belief.exists, 0.5 * jnp.log(self._misalignment(pose, belief) + 0.002), -1.0)
            + 2,
        ]
        return jnp.concatenate([2 * turning * pose.joint_axes[:, 2], jnp.stack(scalars)])

    def guarded(self, pose: Pose, belief: Belief, grip: Grip | None, action: Array) -> Array:
        """Keep the fingers off the part's top and the table, and never let go of a held part."""
        assert grip is not None
        move, height, top = jnp.clip(action[:-1], -1.0, 1.0), pose.tool[2], self.part.size[2]
        aligned = belief.exists & (self._misalignment(pose, belief) < self._clearance)
        floor = jnp.where(aligned, self.grasp_height - FINGER_MARGIN, top + LOWEST_TIPS)
        rises = jnp.cross(pose.joint_axes, pose.tool - pose.joint_anchors)[:, 2]
        rises *= self.arm.largest_step
        ready = aligned & (height < (self.grasp_height + top) / 2)
        close = self.is_holding(grip) | (~grip.closed & ready & (action[-1] > 0))
        room = jnp.where(close, 0.0, jnp.maximum(height - floor, 0.0))
        move = self._over_table(pose, limited_descent(move, rises, room))
        return jnp.concatenate([move, jnp.where(close, 1.0, -1.0)[None]])

    def reward(
        self,
        before: Array,
        after: Array,
        angle: Array,
        at_goal: Array,
        refused: Array,
        steps: Array,
    ) -> Array:
        """Its goal moves with the arm, so progress is left to `shaping`."""
        return super().reward(after, after, angle, at_goal, refused, steps)

    def shaping(self, before: State, action: Joints, after: State) -> Scalar:
        settings, grip, belief = self.settings, before.grip, self.true_belief(before)
        assert grip is not None
        holding = self.is_holding(grip)

        def cost(pose: Pose) -> Scalar:
            goal = self.waypoint(pose, belief, grip)
            sideways, upward = length((goal - pose.tool)[:2]), jnp.abs(goal[2] - pose.tool[2])
            remaining = sideways + upward + ~holding * (goal[2] - self.grasp_height)
            twist = ~holding * jnp.abs(self._twist(pose, belief.yaw))
            near = jnp.log(remaining + FINEST_DISTANCE) + 0.5 * jnp.log(sideways + FINEST_DISTANCE)
            turned = settings.tilt_reward * (0.6 * jnp.log(twist + FINEST_TILT) + 2 * twist)
            picking = settings.progress_reward * remaining + settings.precision_reward * near
            waiting = settings.progress_reward * length(before.goal - pose.tool)
            aims = jnp.where(before.present, picking + turned + self._tilt_cost(pose), waiting)
            # The last joint is left free, or its pull towards home would stall a wide twist.
            return aims + self._posture_cost(pose, slice(-1))

        grasp = jnp.append(belief.centre[:2], self.grasp_height)
        centred = jnp.exp(-length(grasp - before.pose.tool) / GRASP_SCALE)
        closing = grip.closing * jnp.where(holding, GRASP_REWARD * centred, -MISS_COST)
        moving = settings.move_cost * jnp.sum(action**2)
        return cost(before.pose) - cost(after.pose) + closing - moving

    @property
    def _clearance(self) -> float:
        """Between each open finger and a part that is centred."""
        return (self.jaws.stroke - self.part.size[1]) / 2

    def _with_goal(self, state: State) -> State:
        return state.replace(goal=self.waypoint(state.pose, self.true_belief(state), state.grip))

    def _twist(self, pose: Pose, yaw: Scalar) -> Scalar:
        """Return the least turn about the vertical that sets the fingers across the part.

        If that would take the last joint to its limit, it is the least turn the other way.
        """
        symmetry = self.part.symmetry
        if not symmetry:
            return 0 * yaw
        turn = symmetry * (yaw + np.pi / 2 - jnp.arctan2(pose.across[1], pose.across[0]))
        twist, arm = jnp.arctan2(jnp.sin(turn), jnp.cos(turn)) / symmetry, self.arm
        upright = pose.joint_axes[-1, 2]
        rolls = jnp.where(jnp.abs(upright) > LEAST_UPRIGHT, jnp.sign(upright), 0.0)
        end = pose.joints[-1] + rolls * twist
        over = jnp.where(end > arm.high[-1] - ROLL_MARGIN, 1.0, 0.0)
        under = jnp.where(end < arm.low[-1] + ROLL_MARGIN, 1.0, 0.0)
        return twist + rolls * (under - over) * 2 * np.pi / symmetry

    def _misalignment(self, pose: Pose, belief: Belief) -> Scalar:
        """Return the metres of clearance used up. The safety layer's largest tilt uses all."""
        twisted = TWIST_LEVER * jnp.abs(self._twist(pose, belief.yaw))
        tilted = self._clearance * tilt(pose) / np.radians(MOST_FINGER_TILT)
        return length((belief.centre - pose.tool)[:2]) + twisted + tilted

    def _funnel(self, misalignment: Scalar) -> Scalar:
        def ramp(value: Scalar, ends: tuple[float, float]) -> Scalar:
            return jnp.clip((value - ends[0]) / (ends[1] - ends[0]), 0.0, 1.0)

        low, top = self.grasp_height, self.part.size[2] + TOP_CLEARANCE
        narrow = (top - low) * ramp(misalignment / self._clearance, NARROW_FUNNEL)
        return low + narrow + (self.settings.goal_height - top) * ramp(misalignment, WIDE_FUNNEL)

    def _would_hold(self, state: State) -> Flag:
        pose, (x, y, _) = state.pose, state.target.centre - state.pose.tool
        cos, sin = pose.across[:2] / length(pose.across[:2])
        offset = jnp.stack([x * sin - y * cos, x * cos + y * sin, -pose.tool[2]])
        return grasp_holds(self.jaws, self.part, offset, self._twist(pose, state.target.yaw))

    def _allowance(self) -> Array:
        return np.abs(finger_sides(self.arm.model)) * (self._margin - FINGER_MARGIN)

    def _gap_to_target(self, pose: Pose, target: Box, present: Flag) -> Scalar:
        """Only a touch counts, and not while the fingers are around the part."""
        around = self.is_around(pose, Belief(target.centre, target.yaw, present))
        lifted = target.centre[2] > target.half_size[2] + 1e-6
        gap = super(Hover, self)._gap_to_target(pose, target, present & ~around & ~lifted)
        return gap + FINGER_MARGIN
