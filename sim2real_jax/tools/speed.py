"""The `speed` command: how fast each stage of training runs on this computer."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
from flax import nnx
from jaxtyping import Array

from deploy.errors import Sim2RealError
from envs_mjx.env import World, WorldState
from envs_mjx.keys import new_key
from envs_mjx.settings import Randomization
from envs_mjx.tasks.types import Observation
from nets.gan.generator import new_generator
from nets.policy.recurrent_agent import Agent
from nets.settings import GeneratorSettings
from sim2real_jax.config.checks import check_range
from sim2real_jax.config.resolution import ACCELERATOR_RENDERED, for_device, with_policy_chosen
from sim2real_jax.config.robots import RobotSpec, robot_model
from sim2real_jax.config.schema import Settings
from sim2real_jax.runs.environment import environment
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runs.tracking_world import new_trainer, tracking_world
from sim2real_jax.runs.world import run_camera
from sim2real_jax.runtime.capacity import check_room
from sim2real_jax.runtime.cpu import tune_for_jax
from sim2real_jax.runtime.memory import TooLittleMemory
from sim2real_jax.runtime.progress import say
from sim2real_jax.semantic.embedding import embed
from train.devices import SPLIT, WHOLE, mesh_for, place, shard
from train.gan.update import translate
from train.rl.a2c import Inheritance
from train.rl.actor import actor_for
from train.rl.trainer import Hyperparameters, Trainer

DEFAULTS = Settings()
ACCELERATOR_BATCHES = (64, 256, 1024, 4096, 16_384)
FRAMES_AT_ONCE = {"cpu": 128}  # Few enough to stay in a CPU's caches.


@dataclass(frozen=True)
class Speed:
    stage: str
    batch: int  # Environments.
    per_second: float  # Steps or frames.
    first_call_s: float  # Includes compiling.
    memory_gb: float  # An accelerator's peak so far, or else what the process holds.
    device: str


def measure_speed(
    robot: RobotSpec = "irb120",
    *,
    environments: Sequence[int] = (),
    seconds: float = 3.0,
    settings: Settings = DEFAULTS,
) -> list[Speed]:
    """Time each stage, and training with each number of `environments` or else the device's own.

    The networks keep their initial weights, which cost as much to run as trained ones.
    """
    check_range("seconds", seconds)
    check_range("environments", list(environments) or 1)
    if not settings.translate:
        raise Sim2RealError("This times the translator too. Leave out --no-translate.")
    tune_for_jax()
    model, backend = robot_model(robot, settings), jax.default_backend()
    settings = with_policy_chosen(settings)
    simulated = replace(settings, shadows=False, randomization=Randomization.none())
    fixed, world = (environment(model, settings=each) for each in (simulated, settings))
    backdrop = world.renderer.scene.backdrop
    generator = jax.jit(_new_translator)(backdrop)
    world = world.replace(renderer=world.renderer.replace(translator=generator))
    run = RunFolder(Path(), model.name, model.mjcf, None)
    if settings.tracks:
        translator = generator, settings.image_size
        world = tracking_world(settings, world.renderer.scene, run_camera(run), None, translator)
    knowledge = embed(settings)
    inherited = Inheritance(knowledge=np.float32(knowledge["rows"])) if knowledge else None  # type: ignore[arg-type]

    usual = [settings.a2c.environments] if backend == "cpu" else ACCELERATOR_BATCHES
    rows: list[Speed] = []
    for count in environments or usual:
        a2c = replace(settings.a2c, environments=count)
        network = for_device(settings, backend).network
        hparams, mesh = Hyperparameters.of(world, network, a2c, settings.steps, 0), mesh_for(count)
        try:
            check_room(hparams, mesh.size)
        except TooLittleMemory as error:
            if not rows:
                raise
            say(f"Left out {count:,} environments. {error}")
            continue
        rollouts = _rollouts(new_trainer(run, settings, None, world, hparams, mesh), inherited)
        row, agent = _timed("training", count, partial(next, rollouts), seconds, a2c.rollout_steps)
        rows.append(row)
    batch = FRAMES_AT_ONCE.get(backend, ACCELERATOR_RENDERED if settings.tracks else rows[-1].batch)
    return [*_stages(fixed, world, jax.device_get(agent), batch, seconds), *rows]


def _new_translator(backdrop: Array) -> Any:
    rngs = nnx.Rngs(new_key(0))
    return new_generator(GeneratorSettings(), backdrop, backdrop, rngs=rngs)


def _rollouts(trainer: Trainer, inherited: Inheritance | None) -> Iterator[Agent]:
    training = trainer.start(inherited)
    for done in itertools.count():
        training, metrics = trainer.step(training, done)
        jax.device_get(metrics)  # As a run does, to check them.
        yield training.learner.agent


def _stages(
    fixed: World, world: World, agent: Agent, batch: int, seconds: float
) -> Iterator[Speed]:
    mesh = mesh_for(batch)

    def timed(stage: str, function: Callable[..., Any], shared: Any, *each: Any) -> Any:
        program = shard(function, mesh, (WHOLE, *[SPLIT] * len(each)), SPLIT)
        call = partial(program, place(shared, mesh, WHOLE), *place(each, mesh, SPLIT))
        return _timed(stage, batch, call, seconds)

    start = shard(_start, mesh, (WHOLE, SPLIT), SPLIT, unoptimized=True)
    fixed_states, states = (start(each, np.arange(batch)) for each in (fixed, world))
    actions = np.random.default_rng(0).uniform(-1, 1, (batch, world.joint_count))
    row, (states, _) = timed("physics", _step, world, states, np.float32(actions))
    yield row
    row, simulated = timed("plain frames", World.observe, fixed, fixed_states)
    yield row
    yield timed("translator", translate, world.renderer.translator, np.float32(simulated) / 255)[0]
    row, frames = timed("training frames", World.observe, world, states)
    yield row
    actor, seen = actor_for(agent, world), Observation(frames, states.task.pose.joints)
    action_bins, memory = world.task.action_bins(states.task), actor.first_memory(np.zeros(batch))
    yield timed("policy", type(actor).batched, actor, seen, memory, action_bins)[0]


def _start(world: World, numbers: Array) -> WorldState:
    return jax.vmap(world.reset)(jax.vmap(new_key)(numbers))


def _step(world: World, states: WorldState, actions: Array) -> Any:
    return jax.vmap(world.step)(states, actions)


def _timed(
    stage: str, batch: int, call: Callable[[], Any], seconds: float, steps: int = 1
) -> tuple[Speed, Any]:
    """Time a call that does `steps` steps of every environment. Also return its last result."""
    say(f"Timing {stage}, {batch:,} environments...")
    began = time.perf_counter()
    jax.block_until_ready(call())
    first_call = time.perf_counter() - began
    jax.block_until_ready(call())
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - began < seconds:
        result, calls = jax.block_until_ready(call()), calls + 1
    rate, device = calls * batch * steps / (time.perf_counter() - began), jax.local_devices()[0]
    held = (device.memory_stats() or {}).get("peak_bytes_in_use")
    gigabytes = (held or psutil.Process().memory_info().rss) / 1e9
    name = f"{jax.local_device_count()} x {device.device_kind}"
    return Speed(stage, batch, rate, first_call, gigabytes, name), result
