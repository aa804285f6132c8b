"""The stages that train a run's agent, score it and export it."""

import time
from collections import deque
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from deploy.errors import Sim2RealError
from deploy.policy_file import PolicyInfo
from nets.agent import Agent
from sim2real_jax.progress import stage
from sim2real_jax.run_folder import RunFolder, write_whole
from sim2real_jax.run_world import restore, run_camera, run_generator, run_world
from sim2real_jax.settings import Settings
from train.a2c import learn, new_agent
from train.checkpoint import save_network
from train.evaluate import evaluate
from train.export import export_policy
from train.rollout import World
from train.scores import Evaluation

RECENT_UPDATES = 100


def train_agent(run: RunFolder, settings: Settings) -> tuple[World, Agent, float]:
    """Also returns the steps a second, timed from the first update on so as to omit compiling."""
    batch = settings.a2c.environments * settings.a2c.rollout_steps
    updates = max(settings.steps // batch, 1)
    endings: deque[tuple[float, float]] = deque(maxlen=RECENT_UPDATES)
    with stage("Training the policy", updates) as advance:
        world = run_world(run, settings)
        learning = learn(world, settings.agent, settings.a2c, updates, settings.seed)
        for done, update in enumerate(learning, 1):
            agent, metrics = update[0], jax.device_get(update[1])
            if not np.isfinite(jax.tree.leaves(metrics)).all():
                raise Sim2RealError("Training diverged. Lower --a2c.learning-rate.")
            if done == 1:
                began = time.perf_counter()
            endings.append((metrics.succeeded, metrics.timed_out))
            succeeded, timed_out = np.sum(endings, 0)
            share = succeeded / max(succeeded + timed_out, 1e-9)
            advance(done, f"{share:.0%} of episodes hold the goal while exploring")
        steps_per_second = (updates - 1) * batch / (time.perf_counter() - began)
        save_network(run.path / "agent", agent)
    figures = {"steps": updates * batch, "steps_per_second": steps_per_second}
    run.write("agent", figures | {"settings": asdict(settings)})
    return world, agent, steps_per_second


def load_agent(run: RunFolder) -> tuple[World, Agent]:
    settings = run.settings("agent")
    world = run_world(run, settings)
    like = jax.eval_shape(lambda: new_agent(world, settings.agent, jax.random.key(0)))
    return world, restore(run, "agent", like)


def score(world: World, agent: Agent, episodes: int, seed: int) -> Evaluation:
    with stage("Evaluating in simulation"):
        return evaluate(world, agent, episodes, seed)


def write_policy(run: RunFolder, file: Path) -> None:
    """Only for `export_stage`'s own process."""
    world, agent = load_agent(run)
    arm, task = world.task.arm, world.task.settings
    seen: dict[str, Any] = {"camera_settings": {}, "view_reference": None}
    if run.capture_digest is not None:
        with run.record("calibration") as record:
            seen = {name: record[name] for name in seen}
    info = PolicyInfo(
        robot=run.robot,
        mjcf=run.mjcf,
        joint_low=arm.low.tolist(),
        joint_high=arm.high.tolist(),
        largest_step=arm.largest_step.tolist(),
        margin=task.margin,
        goal_height=task.goal_height,
        horizon=task.horizon,
        start_spread=task.start_spread,
        target_size=task.target_size,
        target_colour=list(world.randomization.target_colour),
        keep_out=list(task.keep_out),
        camera=run_camera(run),
        **seen,
    )
    to_plain, side = None, world.scene.camera.width
    if run.settings("agent").real_to_sim:
        to_plain, side = run_generator(run, "translator_back")
    write_whole(file, export_policy(world, agent, info.to_metadata(), to_plain, side))
