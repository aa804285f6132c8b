"""The compiled A2C trainer: one run sharded over devices, or a sweep's trials side by side."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array

from envs_mjx.arrays import Scalar
from envs_mjx.env import World
from envs_mjx.keys import as_key, new_key
from envs_mjx.randomization.ranges import Ranges
from envs_mjx.settings import TaskSettings
from nets.settings import AgentSettings, TrackingSettings
from train.devices import EACH, SPLIT, TRIALS, WHOLE, compiling, place, shard
from train.rl import replay_buffer
from train.rl.a2c import Inheritance, Learner, a2c_update, new_agent
from train.rl.experience import Experience, collect
from train.rl.rollout import RunnerState
from train.settings import A2CSettings

jax.tree_util.register_dataclass(A2CSettings)

MOST_REPLAY_BYTES = 2 * 10**9
# For one step: the bytes kept beside its frame, and XLA's working memory for each pixel.
KEPT_BYTES, WORKING_BYTES = 1500, 100
LEARNER_BYTES = 30 * 10**6
UNDRAWN_PIXELS = 100  # A step with no frame needs the working memory of this many pixels.
HELD_FRACTION = 0.1  # Of a rendered step's working memory, held until perception's update.

AnyWorld = TypeVar("AnyWorld", bound=World)
Metrics = dict[str, Scalar]


class Hyperparameters(struct.PyTreeNode):
    """One run's settings as a pytree. Runs that differ only in leaves share compiled programs."""

    task: TaskSettings
    ranges: Ranges
    a2c: A2CSettings
    seed: int
    rollouts: int
    network: Any = struct.field(pytree_node=False)
    slots: int = struct.field(
        pytree_node=False
    )  # The rollouts that each environment keeps in the replay buffer.
    pixels: int = struct.field(pytree_node=False)

    @classmethod
    def of(
        cls,
        world: World,
        network: AgentSettings | TrackingSettings,
        a2c: A2CSettings,
        steps: int,
        seed: int,
    ) -> "Hyperparameters":
        pixels, rollouts = world.image_size**2, max(steps // a2c.batch, 1)
        leaves = (world.task.settings, world.renderer.ranges, a2c, seed, rollouts)
        if isinstance(network, TrackingSettings):  # It keeps no frames to replay.
            view = world.view.camera  # type: ignore[attr-defined]
            fraction = min(network.drawn_environments / a2c.environments, 1)
            # It works on one step's views at a time, and holds those of the whole rollout.
            drawn = view.width * view.height * (1 / a2c.rollout_steps + HELD_FRACTION) * fraction
            return cls(*leaves, network, 0, UNDRAWN_PIXELS + int(drawn))
        kept = min(a2c.replay_steps, MOST_REPLAY_BYTES // (3 * pixels), steps)
        return cls(*leaves, network, max(kept // a2c.batch, 1), pixels)

    @property
    def state_bytes(self) -> int:
        return LEARNER_BYTES + self.slots * self.a2c.batch * (3 * self.pixels + KEPT_BYTES)

    @property
    def working_bytes(self) -> int:
        return self.a2c.batch * self.pixels * WORKING_BYTES

    def applied_to(self, world: AnyWorld) -> AnyWorld:
        task, renderer = world.task.replace(settings=self.task), world.renderer
        return world.replace(task=task, renderer=renderer.replace(ranges=self.ranges))


class Training(struct.PyTreeNode):
    """Everything that is needed to resume training, except the count of rollouts."""

    learner: Learner
    runner_state: Any  # A `RunnerState`, or the tracking policy's `Runner`.
    buffer: Any  # The replay buffer, an `Experience` with an axis of slots; or None.


class Trainer:
    """On a mesh with a `TRIALS` axis it takes a list, and every array gains a trial axis."""

    def __init__(
        self, world: World, all_hparams: Hyperparameters | list[Hyperparameters], mesh: Mesh
    ) -> None:
        many = isinstance(all_hparams, list)
        listed = all_hparams if isinstance(all_hparams, list) else [all_hparams]
        stacked = jax.tree.map(lambda *each: np.array(each if many else each[0]), *listed)
        self._mesh, self._run, self._hparams = mesh, _programs(mesh), listed[0]
        self._whole, self._split = (EACH, EACH) if many else (WHOLE, SPLIT)
        self._constants = place(world, mesh, WHOLE), place(stacked, mesh, self._whole)
        self._ones = np.ones_like(stacked.seed)

    def start(self, given: Inheritance | None = None, *, evaluated: bool = False) -> Training:
        numbers = self._numbers()
        given = self._for_each_trial(given)
        self._compile(given, numbers)
        learner, runner_state = self._run[_start](*self._constants, given, numbers)
        like, runner_state, _ = self._run[_explore](*self._constants, learner, runner_state)
        return Training(learner, runner_state, self._run[_blank](*self._constants, like))

    def placed(self, training: Training) -> Training:
        rest = place((training.runner_state, training.buffer), self._mesh, self._split)
        return Training(place(training.learner, self._mesh, self._whole), *rest)

    def step(self, training: Training, done: int | np.ndarray) -> tuple[Training, Metrics]:
        """Run rollout number `done` and learn from it. The old replay buffer is donated."""
        run, constants, done = self._run, self._constants, self._ones * done
        latest, runner_state, outcomes = run[_explore](
            *constants, training.learner, training.runner_state
        )
        buffer, learner = run[_keep](*constants, training.buffer, latest, done), training.learner
        # Called from Python: inside a scan, convolution gradients are ten times slower on a CPU.
        for update in range(self._hparams.a2c.updates_a_rollout):
            learner, metrics = run[_improve](
                *constants, learner, buffer, runner_state.key_data, done, self._ones * update
            )
        return Training(learner, runner_state, buffer), outcomes | metrics

    def _for_each_trial(self, tree: Any) -> Any:
        each = jax.tree.map(lambda x: np.broadcast_to(x, self._ones.shape + x.shape), tree)
        return place(each, self._mesh, self._whole)

    def _numbers(self) -> Array:
        numbers = np.multiply.outer(self._ones, np.arange(self._hparams.a2c.environments))
        return place(numbers, self._mesh, self._split)

    def _compile(self, given: Inheritance | None, numbers: Array) -> None:
        with compiling() as begin:

            def shapes(function: Callable[..., Any], *like: Any) -> Any:
                return begin(self._run[function], *self._constants, *like)

            learner, runner_state = shapes(_start, given, numbers)
            latest, _, _ = shapes(_explore, learner, runner_state)
            buffer = shapes(_keep, shapes(_blank, latest), latest, self._ones)
            shapes(_improve, learner, buffer, runner_state.key_data, self._ones, self._ones)


@cache
def sharded_program(
    mesh: Mesh, function: Any, inputs: tuple, outputs: Any, shared: int = 1, **how: Any
) -> Any:
    """Compile `function(*shared, hparams, *inputs)` for the mesh, mapped over any trials."""
    common, own = [WHOLE] * shared, 1 + len(inputs)
    if TRIALS not in mesh.axis_names:
        return shard(function, mesh, (*common, WHOLE, *inputs), outputs, **how)
    side_by_side = jax.vmap(function, (*[None] * shared, *[0] * own))
    return shard(side_by_side, mesh, (*common, *[EACH] * own), EACH, **how)


def _programs(mesh: Mesh) -> dict[Callable[..., Any], Any]:
    return {
        _start: sharded_program(mesh, _start, (WHOLE, SPLIT), (WHOLE, SPLIT), unoptimized=True),
        _explore: sharded_program(mesh, _explore, (WHOLE, SPLIT), (SPLIT, SPLIT, WHOLE)),
        _blank: sharded_program(mesh, _blank, (SPLIT,), SPLIT),
        _keep: sharded_program(mesh, _keep, (SPLIT, SPLIT, WHOLE), SPLIT, donate=(2,)),
        _improve: sharded_program(mesh, _improve, (WHOLE, SPLIT, SPLIT, WHOLE, WHOLE), WHOLE),
    }


def _start(
    world: World, hparams: Hyperparameters, given: Inheritance | None, numbers: Array
) -> tuple[Learner, RunnerState]:
    world = hparams.applied_to(world)
    agent = new_agent(world, hparams.network, new_key(hparams.seed), given)
    return Learner.of(agent, hparams.a2c), RunnerState.initial(world, agent, hparams.seed, numbers)


def _explore(
    world: World, hparams: Hyperparameters, learner: Learner, runner_state: RunnerState
) -> tuple:
    return collect(hparams.a2c, hparams.applied_to(world), learner.agent, runner_state)


def _blank(_: World, hparams: Hyperparameters, like: Experience) -> Experience:
    return replay_buffer.empty_buffer(like, hparams.slots)


def _keep(
    _: World, hparams: Hyperparameters, buffer: Experience, latest: Experience, done: Array
) -> Any:
    return replay_buffer.put(buffer, latest, done % hparams.slots)


def _improve(
    _: World,
    hparams: Hyperparameters,
    learner: Learner,
    buffer: Experience,
    key_data: Array,
    done: Array,
    update: Array,
) -> tuple[Learner, Metrics]:
    a2c, keys = hparams.a2c, as_key(key_data)
    slots = replay_buffer.choose_slots(keys, update, done, hparams.slots, a2c.newest_share)
    batch = replay_buffer.take(buffer, slots).swapped()
    updates = hparams.rollouts * a2c.updates_a_rollout
    return a2c_update(a2c, learner, updates, batch, slots == done % hparams.slots)
