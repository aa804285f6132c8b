"""Gymnasium adapters. Importing this registers `sim2real/Reach-v0`."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import gymnasium
import jax
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from jax.sharding import Mesh
from jaxtyping import Array

from deploy.errors import Sim2RealError
from envs_mjx.arrays import choose
from envs_mjx.env import World, WorldState
from envs_mjx.keys import as_key
from sim2real_jax.config.checks import check_range
from sim2real_jax.config.schema import Settings
from sim2real_jax.runs.environment import environment
from sim2real_jax.runtime.cpu import tune_for_jax
from train.devices import SPLIT, WHOLE, mesh_for, place, shard

NAME = "sim2real/Reach-v0"
METADATA = {"render_modes": ["rgb_array"], "render_fps": 4}

Info = dict[str, Any]


def register_environments() -> None:
    if NAME not in gymnasium.registry:
        gymnasium.register(
            NAME, f"{__name__}:ReachEnv", vector_entry_point=f"{__name__}:ReachVectorEnv"
        )


class ReachVectorEnv(VectorEnv):
    """Steps all environments in one compiled program. Each resets at the step after its end."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        robot: str | None = None,
        run: Path | str | None = None,
        settings: Settings | None = None,
        render_mode: str | None = None,
        observation: Literal["image", "dict"] = "image",
    ) -> None:
        """A `dict` observation has the `joints` beside the `image`."""
        if observation not in ("image", "dict"):
            raise Sim2RealError(f"observation is {observation!r}. Choose image or dict.")
        check_range("environments", num_envs)
        tune_for_jax()
        world, self._mesh = environment(robot, run=run, settings=settings), mesh_for(num_envs)
        self.num_envs, self.render_mode, side = num_envs, render_mode, world.image_size
        frames, arm = Box(0, 255, (side, side, 3), np.uint8), world.task.arm
        self._with_joints = observation == "dict"
        both = Dict(image=frames, joints=Box(arm.low, arm.high))
        self.single_observation_space = both if self._with_joints else frames
        self.single_action_space = Box(-1.0, 1.0, (world.joint_count,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._world = place(world, self._mesh, WHOLE)
        self._shape = (num_envs, world.joint_count)
        self._step = _compiled(self._mesh)
        self._states: WorldState | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        if self._states is None:  # The first step replaces these, so only it need be compiled.
            like = jax.eval_shape(_reset, self._world, np.zeros((self.num_envs, 2), np.uint32))
            blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like)
            self._states = place(blank, self._mesh, SPLIT)
        self._ended = np.ones(self.num_envs, bool)
        frames, *_, info = self.step(np.zeros(self._shape))
        return frames, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if self._states is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        actions = np.asarray(actions, np.float32)
        if actions.shape != self._shape or not np.isfinite(actions).all():
            raise Sim2RealError(f"Give each environment {self._shape[1]} finite actions, -1 to 1.")
        keys = self.np_random.integers(2**32, size=(self.num_envs, 2), dtype=np.uint32)
        self._states, results = self._step(self._world, self._states, actions, self._ended, keys)
        self._frames, outcome, info = jax.tree.map(np.array, results)
        self._ended = outcome.ended
        masks = {f"_{name}": np.ones(self.num_envs, bool) for name in info}
        observed: Any = self._frames
        if self._with_joints:
            observed = {"image": self._frames, "joints": info["joints"].copy()}
        return observed, outcome.reward, outcome.terminated, outcome.truncated, info | masks

    def render(self) -> tuple[Any, ...] | None:
        return None if self.render_mode is None else tuple(self._frames.copy())


class ReachEnv(gymnasium.Env):
    """A single environment. It takes the arguments of `environment`, and `observation`."""

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._vector = ReachVectorEnv(1, render_mode=render_mode, **options)
        self.render_mode = render_mode
        self.observation_space = self._vector.single_observation_space
        self.action_space = self._vector.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._vector.np_random = self.np_random
        frames, info = self._vector.reset()
        return _first(frames), _first(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        frames, reward, terminated, truncated, info = self._vector.step([action])
        return _first(frames), reward.item(), terminated.item(), truncated.item(), _first(info)

    def render(self) -> Any:
        frames = self._vector.render()
        return frames and frames[0]


def _first(batch: Any) -> Any:
    if not isinstance(batch, dict):
        return batch[0]
    return {name: values[0] for name, values in batch.items() if not name.startswith("_")}


@cache
def _compiled(mesh: Mesh) -> Any:
    return shard(_step, mesh, (WHOLE, *[SPLIT] * 4), SPLIT, fast_compile=True)


@jax.jit  # So that it is traced once.
def _reset(world: World, keys: Array) -> WorldState:
    return jax.vmap(world.reset)(as_key(keys))


def _step(
    world: World, states: WorldState, actions: Array, ended: Array, keys: Array
) -> tuple[WorldState, Any]:
    after, outcome = jax.vmap(world.step)(states, actions)
    zeros = jax.tree.map(jax.numpy.zeros_like, outcome)
    states, outcome = choose(ended, (_reset(world, keys), zeros), (after, outcome))
    task = states.task
    info = {
        "distance": task.distance,
        "is_success": world.task.at_goal(task),
        "refused": outcome.refused,
        "joints": task.pose.joints,
        "tool": task.pose.tool,
        "goal": task.goal,
    }
    return states, (world.observe(states), outcome, info)


register_environments()
