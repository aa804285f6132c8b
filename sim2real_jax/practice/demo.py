"""The whole chain in the practice cell: photograph, transfer, and run the exported policy."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np

from deploy.control import Episode, run_episode
from deploy.errors import Sim2RealError
from deploy.policy_file import Policy
from deploy.rig import open_rig
from deploy.safety.arm_model import ArmModel
from deploy.vision.optics import policy_image
from envs_mjx.settings import TaskSettings
from sim2real_jax.config.checks import check_range
from sim2real_jax.config.resolution import with_defaults, with_policy_chosen
from sim2real_jax.config.robots import RobotModel, RobotSpec, as_captured
from sim2real_jax.config.schema import Settings
from sim2real_jax.pipeline import check_exportable, transfer
from sim2real_jax.practice.animation import PAUSE_FRAMES, save_animation, save_picks
from sim2real_jax.practice.cell import PracticeCell
from sim2real_jax.practice.picks import SIMULATED, FilmedCell, film_picks
from sim2real_jax.runs.folder import RunFolder, refuse_if_used
from sim2real_jax.runs.world import run_world
from sim2real_jax.runtime.progress import stage
from train.evaluation.scores import Evaluation, Trial, score_trials

EPISODES, ANIMATED_EPISODES = 10, 3
SIMULATED_EPISODES = 40  # Fewer than usual, since the policy is tried in the cell as well.
TRACKING_ZOOM = 2  # 384x288: the camera-only policy would shrink the frames anyway.
BLIND_PICKS = 0.1  # Of the episodes. With no part, each one runs to its last step.


@dataclass(frozen=True)
class DemoResult:
    """For a pick, both scores also have `picked`, `empty_handed` and `crashed`."""

    with_target: Evaluation
    blind: Evaluation  # The same policy, shown no target: a baseline of pure chance.
    policy: Path
    animation: Path


def demo(
    out: Path | str,
    *,
    robot: RobotSpec = "irb120",
    episodes: int = EPISODES,
    settings: Settings | None = None,
) -> DemoResult:
    """Run the whole chain, and write `capture/`, `run/` and `demo.gif` under `out`.

    It shows the task of `settings`. With none it shows a pick, unless the model has no fingers.
    """
    out, settings = Path(out), settings or _usual_settings(robot)
    settings.check()
    check_exportable(settings)
    check_range("episodes", episodes)
    if settings.task.traits.grasp_poses:
        raise Sim2RealError("The demo picks or reaches. Use `sim2real train` for grasp poses.")
    robot, settings = as_captured(robot, settings, None)
    task, colour = settings.task, settings.randomization.usual_colour
    picks = task.traits.picks
    settings = with_policy_chosen(settings)
    if is_new := not (out / "run" / "run.json").exists():
        refuse_if_used(out)
    sized = f":{task.target_size}" if "task.target_size" in settings.given else ""
    cell = (FilmedCell if picks else PracticeCell)(
        robot,
        task=task,
        target=f"{colour}-block{sized}" if picks else None,
        target_colour=colour,
        seed=settings.seed,
        zoom=TRACKING_ZOOM if settings.tracks else 1,
    )
    if is_new:
        with stage("Photographing the practice cell"):
            cell.photograph(out / "capture", show=picks)
    brief = with_defaults(settings, {"evaluation_episodes": SIMULATED_EPISODES})
    transfer(out / "capture", robot=robot, out=out / "run", settings=replace(brief, export=True))
    run, animation = RunFolder.open(out / "run"), out / "demo.gif"
    if isinstance(cell, FilmedCell):
        shown, blind = _show_picks(Policy(run.policy), cell, episodes, animation)
    else:
        shown, blind = _show_reaching(run, cell, episodes, animation)
    return DemoResult(shown, blind, run.policy, animation)


def _usual_settings(robot: RobotSpec) -> Settings:
    has_fingers = not isinstance(robot, RobotModel) or ArmModel(robot.mjcf).jaws
    return Settings(task=TaskSettings(kind="pick" if has_fingers else "reach"))


def _show_picks(policy: Policy, cell: FilmedCell, episodes: int, file: Path) -> list[Evaluation]:
    shown, films = film_picks(policy, cell, episodes)
    blind, _ = film_picks(policy, cell, math.ceil(BLIND_PICKS * episodes), target_shown=False)
    with stage("Drawing the animation"):
        save_picks(file, cell, films[:ANIMATED_EPISODES])
    return [shown, blind]


def _show_reaching(
    run: RunFolder, cell: PracticeCell, episodes: int, file: Path
) -> list[Evaluation]:
    policy, settings = Policy(run.policy), run.agent.settings()
    with open_rig(policy.info, cell, cell, SIMULATED) as (arm, camera):

        def run_one(target_shown: bool) -> Episode:
            cell.start_episode(target_shown=target_shown)
            return run_episode(policy, arm, camera)

        scores = []
        for shown, title in ((True, "a target"), (False, "no target")):
            trials = []
            with stage(f"Running the policy with {title}", episodes) as advance:
                for done in range(1, episodes + 1):
                    episode = run_one(shown)
                    trials.append(
                        Trial(cell.goal, episode.tool, episode.arrived, episode.refused_steps)
                    )
                    advance(done, "")
            scores.append(score_trials(trials))

        frames = []
        for _ in range(ANIMATED_EPISODES):
            path = run_one(True).joints
            for joints in [*path, *[path[-1]] * PAUSE_FRAMES]:
                cell.move_to(joints, 0)
                image = policy_image(cell.read(), settings.image_size)
                frames.append((joints, cell.target, image))
    with stage("Drawing the animation"):
        world = run_world(run, settings)
        save_animation(file, world, *jax.tree.map(lambda *x: np.stack(x), *frames))
    return scores
