"""The stages that train a run's agent and score it."""

import time
from functools import partial
from pathlib import Path

import jax

from deploy.capture import Capture
from deploy.errors import Sim2RealError
from envs_mjx.world import World
from sim2real_jax import hosts
from sim2real_jax.capacity import check_room
from sim2real_jax.evaluation_pictures import save_pictures
from sim2real_jax.progress import say, stage
from sim2real_jax.run_agent import inheritance
from sim2real_jax.run_folder import RunFolder
from sim2real_jax.settings import Settings
from sim2real_jax.stages.tracking_world import new_trainer, policy_world
from sim2real_jax.trainee import Trainee, are_finite
from sim2real_jax.unfinished import Pace
from train.devices import connect, gathered, mesh_for
from train.evaluate import play
from train.policy import Actor
from train.scores import SimulatedEvaluation
from train.trainer import Recipe, Training

ROLLOUTS_BETWEEN_AGREEING = 8


def train_agent(run: RunFolder, settings: Settings, capture: Capture | None) -> None:
    """Every process of the job learns, and the leader keeps the books."""
    environments, processes = settings.a2c.environments, hosts.count()
    if environments % processes:
        raise Sim2RealError(f"Give --a2c.environments a multiple of the {processes} processes.")
    world, mesh = policy_world(run, settings), mesh_for(environments, every_host=True)
    if mesh.size < jax.device_count():
        say(
            f"Using {mesh.size} of {jax.device_count()} devices: they must divide the environments."
        )
    recipe = Recipe.of(world, settings.network, settings.a2c, settings.steps, settings.seed)
    check_room(recipe, mesh.size)
    trainer = new_trainer(run, settings, capture, world, recipe, mesh)
    trainee = Trainee(run, settings, recipe, world)
    hosts.meet()
    connect(mesh)
    with stage("Training the policy", recipe.rollouts) as advance:
        training = trainer.start(inheritance(run, world, settings), evaluated=hosts.leads())
        first = trainee.done
        hosts.meet()  # The leader has compiled more.
        if first:
            say(f"Resuming after {trainee.steps:,} steps.")
            training = trainer.placed(trainee.resumed(training))
        good, pace = training.learner.agent, Pace()
        for done in range(first, recipe.rollouts):
            began = time.perf_counter()
            training, arrays = trainer.step(training, done)
            figures = {name: float(value) for name, value in gathered(arrays).items()}
            if not are_finite(figures):
                break
            good, seconds = training.learner.agent, time.perf_counter() - began
            if hosts.leads():
                trainee.note(figures, seconds if done > first else None, partial(gathered, good))
            if done % ROLLOUTS_BETWEEN_AGREEING == 0 and hosts.as_leader_says(pace.is_due):
                with pace.saving():
                    _save(trainee, gathered(training))
            advance(done + 1, trainee.remark)
        if hosts.leads():
            _, kept_steps = trainee.keep(gathered(good), settings.evaluation_episodes)
            whole = trainee.done == recipe.rollouts
            trainee.finish("finished" if whole else "diverged", kept_steps)


def _save(trainee: Trainee, whole: Training) -> None:
    if hosts.leads():
        trainee.save(whole)


def score(
    world: World, actor: Actor, episodes: int, seed: int, heat_map: Path | None
) -> SimulatedEvaluation:
    with stage("Evaluating in simulation"):
        played = play(world, actor, episodes, seed, film=heat_map is not None)
    if heat_map is not None:
        save_pictures(heat_map, world, played)
    return played.scores()
