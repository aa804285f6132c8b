"""The whole chain in the practice cell: photograph, transfer, and run the exported policy."""

from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from deploy.control import Episode, run_episode
from deploy.optics import policy_image
from deploy.policy_file import Policy
from sim2real_jax.pipeline import DEFAULTS, transfer
from sim2real_jax.practice.animation import save_animation
from sim2real_jax.practice.cell import PracticeCell
from sim2real_jax.progress import stage
from sim2real_jax.run_folder import RunFolder, refuse_if_used
from sim2real_jax.run_world import run_world
from sim2real_jax.settings import Settings
from train.scores import Evaluation, summarize

ANIMATED_EPISODES, PAUSE_FRAMES = 3, 5


@dataclass(frozen=True)
class DemoResult:
    with_target: Evaluation
    blind: Evaluation  # The same policy, shown no target: its score by luck.
    policy: Path
    animation: Path


def demo(
    out: Path | str, *, robot: str = "irb120", episodes: int = 100, settings: Settings = DEFAULTS
) -> DemoResult:
    """Writes `capture/`, `run/` and `demo.gif` under `out`."""
    out = Path(out)
    settings.check()
    Settings(evaluation_episodes=episodes).check()
    refuse_if_used(out)
    with stage("Photographing the practice cell"):
        cell = PracticeCell(robot, task=settings.task, seed=settings.seed)
        capture = cell.photograph(out / "capture")
    file = transfer(capture, robot=robot, out=out / "run", settings=settings).policy

    policy = Policy(file)
    with_target, blind = (_trial(cell, policy, episodes, shown) for shown in (True, False))
    with stage("Drawing the animation"):
        moments = []
        for _ in range(ANIMATED_EPISODES):
            cell.start_episode()
            path = run_episode(policy, cell, cell).joints
            for joints in [*path, *[path[-1]] * PAUSE_FRAMES]:
                cell.move_to(joints)
                moments.append((joints, cell.target, policy_image(cell.read(), policy.image_size)))
        world = run_world(RunFolder.open(out / "run"), settings)
        save_animation(out / "demo.gif", world, *jax.tree.map(lambda *x: np.stack(x), *moments))
    return DemoResult(with_target, blind, file, out / "demo.gif")


def _trial(cell: PracticeCell, policy: Policy, episodes: int, target_shown: bool) -> Evaluation:
    def figures(episode: Episode) -> tuple[float, ...]:
        distances = [cell.distance(joints) for joints in episode.joints]
        steps = len(distances) - 1
        return min(distances), distances[-1], episode.arrived, steps, episode.refused_steps

    rows = []
    with stage(
        f"Running the policy with {'a' if target_shown else 'no'} target", episodes
    ) as advance:
        for done in range(1, episodes + 1):
            cell.start_episode(target_shown=target_shown)
            rows.append(figures(run_episode(policy, cell, cell)))
            advance(done, "")
    return summarize(*np.transpose(rows))
