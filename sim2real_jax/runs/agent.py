"""Loading a run's agent, and the teacher or knowledge that it starts from."""

from typing import Any

import jax
import numpy as np
from flax import nnx

from deploy.errors import Sim2RealError
from envs_mjx.env import World
from envs_mjx.keys import new_key
from envs_mjx.rendering.renderer import Renderer
from nets.policy.recurrent_agent import Agent
from nets.settings import ColumnSettings
from sim2real_jax.config.schema import Settings
from sim2real_jax.runs.folder import RunFolder, Weights
from sim2real_jax.runs.lineage import student_columns
from sim2real_jax.runs.tracking_world import policy_world
from sim2real_jax.runs.world import load_weights
from sim2real_jax.runtime.cpu import tune_for_jax
from train.rl.a2c import Inheritance, new_agent
from train.rl.actor import actor_for
from train.rl.tracking.agent import TrackingAgent, TrackingWorld


def load_actor(run: RunFolder, settings: Settings | None = None) -> tuple[World, Any]:
    """Return a run's world and actor. Give its `settings` if they hold code of the user's."""
    tune_for_jax()
    settings = settings or run.agent.settings()
    world, like = world_and_abstract_agent(run, settings)
    return world, actor_for(load_weights(run, Weights.AGENT, like), world)


def world_and_abstract_agent(run: RunFolder, settings: Settings) -> tuple[World, Any]:
    if isinstance(name := settings.agent.encoder, str):
        raise Sim2RealError(
            f"{run.path} needs the code of your encoder, {name}. In Python, write its policy file "
            "with `export(run, encoder=...)`, and use that."
        )
    world = policy_world(run, settings)
    if isinstance(world, TrackingWorld):
        return world, jax.eval_shape(
            lambda: TrackingAgent(world, settings.tracking, rngs=nnx.Rngs(0))
        )
    return world, _abstract_agent(run, world, settings, student_columns(run))


def inheritance(
    run: RunFolder, world: World, settings: Settings, photos: Any = None
) -> Inheritance | None:
    """Return what a new agent starts from. `photos` replace the stabilizer's rendered views."""
    record = run.teacher.read_if_present()
    if record is None:
        return Inheritance(knowledge=_knowledge(run)) if run.knowledge.exists() else None
    teacher = load_weights(
        run, Weights.TEACHER, _abstract_agent(run, world, settings, record.columns)
    )
    views = None
    if record.capture_digest != run.capture_digest and settings.agent.steady:
        views = jax.jit(Renderer.still_views)(world.renderer) if photos is None else photos
    return Inheritance(teacher, None, record.new_column, views)


def _knowledge(run: RunFolder) -> Any:
    return run.knowledge.read().rows.astype(np.float32) if run.knowledge.exists() else None


def _abstract_agent(
    run: RunFolder, world: World, settings: Settings, columns: list[ColumnSettings]
) -> Agent:
    """Return an agent of shapes without values, to restore a checkpoint into."""
    knowledge, side = _knowledge(run), world.image_size
    views: Any = np.zeros((1, side, side, 3), np.float32) if settings.agent.steady else None

    def build() -> Agent:
        key = new_key(0)
        agent = new_agent(world, settings.agent, key, Inheritance(None, knowledge, None, views))
        for column in columns:
            agent = new_agent(world, settings.agent, key, Inheritance(agent, column=column))
        return agent

    return jax.eval_shape(build)
