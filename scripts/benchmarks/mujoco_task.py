"""The race's task on MuJoCo's C engine, for Stable-Baselines3. NumPy works on the whole batch."""

import mujoco
import numpy as np
from gymnasium.spaces import Box
from stable_baselines3.common.vec_env import VecEnv
from state_task import TASK, first_states, next_states

ARM, SETTINGS, DOWN = TASK.arm, TASK.settings, np.array([0, 0, -1])
HALF_RANGE, HALF_TARGET = (ARM.high - ARM.low) / 2, 0.045


def norm(vectors):
    return np.linalg.norm(vectors, axis=-1, keepdims=True)


class MujocoReach(VecEnv):
    render_mode = None

    def __init__(self, count: int, seed: int = 0) -> None:
        spec, shapes = mujoco.MjSpec.from_string(ARM.mjcf), mujoco.mjtGeom
        spec.worldbody.add_geom(type=shapes.mjGEOM_PLANE, size=[2, 2, 1])
        spec.worldbody.add_body(mocap=True).add_geom(type=shapes.mjGEOM_BOX, size=[HALF_TARGET] * 3)
        self.model = spec.compile()
        self.data, self.random = mujoco.MjData(self.model), np.random.default_rng(seed)
        self.joints, self.goal = np.zeros((count, 6)), np.zeros((count, 3))
        self.frames = np.zeros((count, 14, 3))  # The tool, its direction, anchors and axes.
        self.steps, self.held = np.zeros((2, count), int)
        super().__init__(count, Box(-np.inf, np.inf, (33,)), Box(-1, 1, (6,)))

    def pose(self, number, joints, *, checked):
        data = self.data
        data.qpos, data.mocap_pos[0] = joints, (*self.goal[number, :2], HALF_TARGET)
        mujoco.mj_kinematics(self.model, data)
        if checked and (mujoco.mj_collision(self.model, data) or data.ncon):
            return False
        frames, self.joints[number] = self.frames[number], joints
        frames[0], frames[1] = data.site_xpos[0], data.site_xmat[0, 2::3]
        frames[2:8], frames[8:] = data.xanchor, data.xaxis
        return True

    def restart(self, numbers):
        area = ARM.workspace
        for number in numbers:
            spot = np.zeros(2)
            while not area.inner_radius <= np.linalg.norm(spot) <= area.outer_radius:
                spot = self.random.uniform(area.low, area.high)
            self.goal[number] = *spot, SETTINGS.goal_height
            offsets = SETTINGS.start_spread * HALF_RANGE * self.random.uniform(-1, 1, 6)
            self.pose(number, ARM.home + offsets * (np.arange(6) < 2), checked=False)
        self.steps[numbers] = self.held[numbers] = 0

    def reset(self):
        self.restart(np.arange(self.num_envs))
        return self.observed()

    def errors(self):
        return self.goal - self.frames[:, 0], DOWN - self.frames[:, 1]

    def observed(self):
        (error, tilt), tool, axes = self.errors(), self.frames[:, 0], self.frames[:, 8:]
        way, tilt_way = error / (norm(error) + 0.03), tilt / (norm(tilt) + 0.15)
        moves = np.cross(axes, tool[:, None] - self.frames[:, 2:8])
        turns, radius = np.cross(axes, self.frames[:, 1:2]), norm(tool[:, :2])
        cos, sin = (tool[:, :2] / radius).T
        parts = [
            (self.joints - ARM.home) / np.minimum(HALF_RANGE / 2, 1.5),
            2 * np.sum(moves * way[:, None], -1) / (norm(moves)[..., 0] + 0.05),
            2 * np.sum(turns * tilt_way[:, None], -1),
            *(
                np.c_[cos * x + sin * y, cos * y - sin * x, z]
                for x, y, z in (error.T / 0.2, 2 * way.T, 2 * tilt_way.T)
            ),
            0.5 * np.log(norm(error) + 0.002) + 1.5,
            0.5 * np.log(norm(tilt) + 0.02) + 0.5,
            0 * radius,
            np.sqrt(radius) * 4 - 2.5,
            tool[:, 2:] / 0.2 - 1,
            norm(self.goal[:, :2]) / 0.2 - 2,
        ]
        return np.hstack(parts, dtype=np.float32)

    def cost(self):
        distance, tilt = (norm(each)[:, 0] for each in self.errors())
        travel = np.maximum(np.abs(self.joints - ARM.home) / HALF_RANGE - 0.3, 0)
        return (distance < 0.01) & (tilt < 0.1), (
            SETTINGS.progress_reward * distance
            + SETTINGS.precision_reward * np.log(distance + 0.004)
            + SETTINGS.tilt_reward * (np.log(tilt + 0.06) + 2 * tilt)
            + SETTINGS.posture_reward * np.sum(travel**2, -1)
        )

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        _, before = self.cost()
        goals = np.clip(self.joints + self.actions * ARM.largest_step, ARM.low, ARM.high)
        refused = ~np.array([self.pose(*each, checked=True) for each in enumerate(goals)])
        at_goal, after = self.cost()
        reward = before - after - SETTINGS.move_cost * np.sum(self.actions**2, -1)
        reward -= 3.3 * SETTINGS.refusal_cost * refused
        self.steps, self.held = self.steps + 1, self.held + at_goal
        won, observations = self.held >= SETTINGS.hold_steps, self.observed()
        ended, infos = won | (self.steps >= SETTINGS.horizon), [{} for _ in goals]
        for n in np.flatnonzero(ended):
            infos[n] = {"terminal_observation": observations[n], "TimeLimit.truncated": not won[n]}
        self.restart(np.flatnonzero(ended))
        return self.observed() if ended.any() else observations, reward, ended, infos

    def get_attr(self, name, indices=None):
        return [getattr(self, name)] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = lambda *arguments: None


def check_against_ours() -> None:
    """Raise unless a step gives the observations and rewards of the JAX task."""
    states, _ = first_states()
    peer = MujocoReach(len(states.goal))
    peer.goal[:] = states.goal
    for number, joints in enumerate(np.asarray(states.pose.joints)):
        peer.pose(number, joints, checked=False)
    actions = np.float32(peer.random.uniform(-1, 1, peer.joints.shape))
    for theirs, ours in zip(peer.step(actions), next_states(states, actions)[1:], strict=False):
        np.testing.assert_allclose(theirs, ours, atol=1e-3)
