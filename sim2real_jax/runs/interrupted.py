"""Using the last checkpoint of a run whose training was interrupted."""

from pathlib import Path

from sim2real_jax.config.schema import Settings
from sim2real_jax.runs.agent import world_and_abstract_agent
from sim2real_jax.runs.checkpoints import Checkpoints
from sim2real_jax.runs.folder import RunFolder, Stage, Weights, versions
from sim2real_jax.runs.records import AgentRecord
from sim2real_jax.runs.training_log import AgentCheckpoint
from sim2real_jax.runtime.cpu import tune_for_jax
from train.checkpoint import save_network
from train.rl.a2c import Learner
from train.rl.trainer import Training


def finished_copy(run: RunFolder, settings: Settings, path: Path) -> RunFolder:
    """Copy an interrupted run, as if it had been stopped at its last checkpoint."""
    tune_for_jax()
    checkpoints = Checkpoints(run, Stage.AGENT, AgentCheckpoint)
    saved, (_, like) = checkpoints.latest(), world_and_abstract_agent(run, settings)
    assert saved is not None
    (training,) = checkpoints.restore(
        saved, (Training(Learner(like, ()), None, None),), partial=True
    )
    copy, steps = run.copy_stages(path), saved.done * settings.a2c.batch
    save_network(copy.weights(Weights.AGENT), training.learner.agent)
    copy.agent.write(
        AgentRecord(
            ending="stopped", steps=steps, kept_steps=steps, versions=versions(), settings=settings
        )
    )
    return copy
