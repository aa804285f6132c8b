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
from envs_mjx.colours import rgb
from sim2real_jax.frozen import world_record
from sim2real_jax.heat_maps import workspace_map
from sim2real_jax.interim import Interim
from sim2real_jax.progress import stage
from sim2real_jax.run_folder import RunFolder, write_whole
from sim2real_jax.run_world import restore, run_camera, run_generator, run_world
from sim2real_jax.settings import Settings
from train.a2c import learn, new_agent
from train.checkpoint import save_network
from train.evaluate import play
from train.export import export_policy
from train.policy import Actor, AgentActor
from train.rollout import World
from train.scores import SimulatedEvaluation

RECENT_UPDATES = 100


def train_agent(run: RunFolder, settings: Settings) -> tuple[World, AgentActor, float]:
    """Also returns the steps a second, not counting compiling or evaluating."""
    batch = settings.a2c.batch
    updates, between = (max(n // batch, 1) for n in (settings.steps, settings.evaluation_interval))
    endings: deque[tuple[float, float]] = deque(maxlen=RECENT_UPDATES)
    seconds, began = 0.0, None
    with stage("Training the policy", updates) as advance:
        world = run_world(run, settings)
        interim = Interim(world, run.path / "curve.csv")
        learning = learn(world, settings.agent, settings.a2c, updates, settings.seed)
        for done, update in enumerate(learning, 1):
            agent, metrics = update[0], jax.device_get(update[1])
            seconds += 0 if began is None else time.perf_counter() - began
            if not np.isfinite(jax.tree.leaves(metrics)).all():
                raise Sim2RealError("Training diverged. Lower --a2c.learning-rate.")
            if done % between == 0 and updates - done > between / 2:
                interim.add(agent, done * batch)
            began = time.perf_counter()
            endings.append((metrics.succeeded, metrics.timed_out))
            succeeded, timed_out = np.sum(endings, 0)
            share = succeeded / max(succeeded + timed_out, 1e-9)
            advance(done, f"{share:.0%} of episodes succeed while exploring")
        kept = interim.best(interim.add(agent, updates * batch))
        save_network(run.path / "agent", kept.agent)
        interim.plot()
    steps_per_second = (updates - 1) * batch / max(seconds, 1e-9)
    figures = {"steps": updates * batch, "kept_steps": kept.steps}
    run.write(
        "agent", figures | {"steps_per_second": steps_per_second, "settings": asdict(settings)}
    )
    return world, AgentActor.of(kept.agent, settings.task), steps_per_second


def load_actor(run: RunFolder) -> tuple[World, AgentActor]:
    settings = run.settings("agent")
    world = run_world(run, settings)
    like = jax.eval_shape(lambda: new_agent(world, settings.agent, jax.random.key(0)))
    return world, AgentActor.of(restore(run, "agent", like), settings.task)


def score(
    world: World, actor: Actor, episodes: int, seed: int, heat_map: Path | None
) -> SimulatedEvaluation:
    with stage("Evaluating in simulation"):
        played = play(world, actor, episodes, seed)
    if heat_map is not None:
        heat_map.parent.mkdir(parents=True, exist_ok=True)
        workspace_map(played.goals, played.distances.min(1)).savefig(heat_map, dpi=100)
    return played.scores()


def write_policy(run: RunFolder, file: Path) -> None:
    """Only for `export_stage`'s own process."""
    (world, actor), settings = load_actor(run), run.settings("agent")
    arm, task, ranges, camera = (
        world.task.arm,
        settings.task,
        settings.randomization,
        run_camera(run),
    )
    shift_degrees = np.degrees(ranges.knock_distance / np.linalg.norm(camera.position))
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
        target_colour=list(rgb(ranges.usual_colour)),
        keep_out=list(task.keep_out),
        camera=camera,
        camera_slack_degrees=float(ranges.knock_degrees + shift_degrees),
        **seen,
    )
    scene = world.studio.scene
    to_plain, side = None, scene.camera.width
    if settings.real_to_sim:
        to_plain, side = run_generator(run, "translator_back")
    metadata = info.to_metadata() | world_record(run, settings, scene)
    write_whole(file, export_policy(world, actor, metadata, to_plain, side))
