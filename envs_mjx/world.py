"""The environment: a task and the studio that draws it, as pure functions over pytrees."""

import jax
from flax import struct
from jaxtyping import Array

from envs_mjx.arm import Pose
from envs_mjx.arrays import Joints, choose
from envs_mjx.look import Look, draw_look
from envs_mjx.observe import Studio
from envs_mjx.ranges import Ranges
from envs_mjx.reach import Outcome, Reach, State
from envs_mjx.settings import Randomization


class WorldState(struct.PyTreeNode):
    """An episode under way."""

    task: State
    shown: Pose  # What the camera shows: the present pose, or with a delay the one before.
    look: Look


class World(struct.PyTreeNode):
    """Everything that a policy is trained against. Each method is for one episode."""

    task: Reach
    studio: Studio

    @property
    def joint_count(self) -> int:
        return self.task.arm.joint_count

    @property
    def image_size(self) -> int:
        return self.studio.scene.camera.width

    def randomized(self, ranges: Randomization) -> "World":
        return self.replace(studio=self.studio.replace(ranges=Ranges.of(ranges)))

    def reset(self, key: Array) -> WorldState:
        for_state, for_look = jax.random.split(key)
        return self.styled(self.task.reset(for_state), for_look)

    def styled(self, state: State, key: Array) -> WorldState:
        look = draw_look(self.studio.ranges, self.studio.scene, self.task, state, key)
        return WorldState(state, state.pose, look)

    def step(self, state: WorldState, action: Joints) -> tuple[WorldState, Outcome]:
        """Give each joint its share, -1 to 1, of its largest step or torque."""
        look, before = state.look, state.task
        slip = look.joint_error * look.gaussian(before.steps, 3, action.shape)
        after, outcome = self.task.step(before, action, slip)
        return WorldState(after, choose(look.delayed, before.pose, after.pose), look), outcome

    def restart(self, state: WorldState, outcome: Outcome, key: Array) -> WorldState:
        """A new episode if this one has ended."""
        return choose(outcome.ended, self.reset(key), state)

    def observe(self, state: WorldState) -> Array:
        """The camera's frame, as RGB bytes. It also takes a whole batch."""
        batch = state.task.steps.shape
        flat = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[len(batch) :]), state)
        photos = self.studio.observe(flat.shown, flat.look, flat.task.steps)
        return photos.reshape(*batch, *photos.shape[1:])
