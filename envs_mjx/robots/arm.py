"""A serial arm read from MJCF, and its kinematics through MJX."""

import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from deploy.kinematics import Kinematics
from deploy.safety.arm_model import STEP_FRACTION
from deploy.safety.table import stays_over_table
from envs_mjx.arrays import Joints, Vector, rotate
from envs_mjx.robots.workspace import Workspace

with redirect_stdout(None):  # MJX prints that its optional Warp backend is not installed.
    from mujoco import mjx

LOOKOUT_LEAN = 0.15  # Of joint 2's range: twice as far from home as episodes start.


class Capsules(struct.PyTreeNode):
    """Line segments with a radius. A sphere is one of zero length."""

    start: Float[Array, "shapes 3"]
    end: Float[Array, "shapes 3"]
    radius: Float[Array, "shapes"]

    def take(self, chosen: np.ndarray | Array) -> "Capsules":
        return Capsules(self.start[chosen], self.end[chosen], self.radius[chosen])


class Pose(struct.PyTreeNode):
    """The result of forward kinematics, in the base frame."""

    joints: Joints
    shapes: Capsules
    tool: Vector
    pointing: Vector  # The tool's z axis: the direction in which the gripper faces.
    across: Vector  # Its y axis, along which the fingers close.
    joint_anchors: Float[Array, "joints 3"]
    joint_axes: Float[Array, "joints 3"]


@dataclass(frozen=True, eq=False)
class Arm:
    """One robot's model. It is compared by identity, so it can be static under `jit`."""

    name: str
    mjcf: str
    model: mujoco.MjModel
    unchained_model: mjx.Model  # With every link attached to the world. See `load_arm`.
    mjx_data: mjx.Data

    @property
    def joint_count(self) -> int:
        return int(self.model.nq)

    @property
    def low(self) -> np.ndarray:
        return self.model.jnt_range[:, 0].astype(np.float32)

    @property
    def high(self) -> np.ndarray:
        return self.model.jnt_range[:, 1].astype(np.float32)

    @property
    def home(self) -> np.ndarray:
        return self.model.key("home").qpos.astype(np.float32)

    @property
    def largest_step(self) -> np.ndarray:
        return STEP_FRACTION * (self.high - self.low)

    @cached_property
    def lookout(self) -> tuple[np.ndarray, np.ndarray]:
        """The joints and tool point at which the arm waits for a target: leant back from home."""
        lean = np.zeros(self.joint_count)
        lean[1] = LOOKOUT_LEAN * (self.high - self.low)[1]
        kinematics = Kinematics(self.model)
        joints = max(self.home - lean, self.home + lean, key=lambda each: kinematics.tool(each)[2])
        return joints.astype(np.float32), kinematics.tool(joints).astype(np.float32)

    @property
    def colours(self) -> np.ndarray:
        return self.model.geom_rgba[:, :3]

    @property
    def padding(self) -> np.ndarray:
        """By how much each shape is thicker for collisions than it is drawn."""
        return self.model.geom_margin.astype(np.float32)

    @property
    def solid(self) -> np.ndarray:
        """The indices of the shapes that collide and cast shadows. The others are only visual."""
        return np.flatnonzero(self.model.geom_contype)

    @property
    def moving(self) -> np.ndarray:
        """The solid shapes that some joint carries."""
        return self.solid[self.model.body_weldid[self.model.geom_bodyid[self.solid]] != 0]

    @cached_property
    def lowerable(self) -> np.ndarray:
        """The moving shapes that must keep their margin from the table."""
        return self.moving[~stays_over_table(self.model)[self.moving]]

    @property
    def colliding_pairs(self) -> np.ndarray:
        """The pairs of shapes that MuJoCo would test against each other."""
        model = self.model

        def can_collide(first: int, second: int) -> bool:
            parent, child = model.geom_bodyid[[first, second]]
            excluded = (parent << 16) + child in model.exclude_signature
            return not excluded and parent not in (child, model.body_parentid[child])

        return np.array([pair for pair in combinations(self.solid, 2) if can_collide(*pair)])

    @property
    def workspace(self) -> Workspace:
        return Workspace.of(self.model)

    @partial(jax.jit, static_argnums=0)  # So that MJX is traced once, and not at each use.
    def pose(self, joints: Joints) -> Pose:
        model = self.model
        with quiet_mjx():
            local = mjx.kinematics(self.unchained_model, self.mjx_data.replace(qpos=joints))
        rotations, positions = world_frames(local.xmat, local.xpos, model.body_parentid)

        def to_world(bodies: np.ndarray, points: Array, directions: Array) -> tuple[Array, Array]:
            parents = model.body_parentid[bodies]
            rotation = rotations[parents]
            return rotate(rotation, points) + positions[parents], rotate(rotation, directions)

        middles, axes = to_world(model.geom_bodyid, local.geom_xpos, local.geom_xmat[..., 2])
        tool = model.site("tool")
        tool_axes = local.site_xmat[tool.id].T[::-1][:2]
        point, (pointing, across) = to_world(tool.bodyid, local.site_xpos[tool.id], tool_axes)
        radius, half_length = model.geom_size[:, :2].T.astype(np.float32)
        half_axes = axes * half_length[:, None]
        shapes = Capsules(middles - half_axes, middles + half_axes, jnp.asarray(radius))
        hinges = to_world(model.jnt_bodyid, local.xanchor, local.xaxis)
        return Pose(joints, shapes, point[0], pointing, across, *hinges)


def on_local_device() -> dict[str, Any]:
    """Return MJX's placement arguments. By default it may pick a device of another process."""
    return {"impl": "jax", "device": jax.local_devices()[0]}


def quiet_mjx() -> warnings.catch_warnings:
    """Silence a NumPy warning that MJX sets off while it is traced."""
    return warnings.catch_warnings(action="ignore", category=FutureWarning)


def world_frames(rotations: Array, positions: Array, parents: np.ndarray) -> tuple[Array, Array]:
    """Compose frames that are relative to their parents into world frames, by pointer doubling."""
    while parents.any():
        above = rotations[parents]
        positions = rotate(above, positions) + positions[parents]
        rotations = jnp.sum(above[..., None] * rotations[:, None], -2)
        parents = parents[parents]
    return rotations, positions


@cache
def load_arm(mjcf: str) -> Arm:
    """Build an arm from MJCF text: capsules and spheres, a `tool` site and a `home` key."""
    spec = mujoco.MjSpec.from_string(mjcf)
    model = spec.compile()
    # MJX unrolls a chain link by link, which takes XLA 7 s to compile at each use. With every
    # link hung on the world it poses them all in one batch, each in its parent's frame.
    unchained_model = mjx.put_model(model, **on_local_device()).replace(
        body_parentid=np.zeros_like(model.body_parentid)
    )
    return Arm(
        spec.modelname, mjcf, model, unchained_model, mjx.make_data(model, **on_local_device())
    )
