"""The commands that make a policy."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro
from tyro.conf import Positional

import sim2real_jax as api
from sim2real_jax.cli.common import (
    DEFAULTS,
    ArmChanges,
    AsJson,
    CapturePath,
    Out,
    RobotName,
    RunPath,
    describe_scores,
)
from sim2real_jax.config.resolution import with_policy_chosen
from sim2real_jax.config.schema import Settings
from sim2real_jax.runtime import hosts
from train.settings import CameraGuess

if TYPE_CHECKING:
    from sim2real_jax.pipeline import Result


def demo(
    out: Out, robot: RobotName = "irb120", episodes: int = 10, settings: Settings = DEFAULTS
) -> None:
    """Run the whole chain in a simulated practice cell, with no hardware.

    It learns to pick a block that it is shown. With --task reach, it stops over a cube.

    Args:
        episodes: Episodes to run in the cell with a target. More follow with none.
    """
    settings = with_policy_chosen(settings)
    if settings.tracks and "task.kind" not in settings.given:
        settings = api.changed(settings, {"task": "pick"})
    result = api.demo(out, robot=robot, episodes=episodes, settings=settings)
    describe = _describe_picks if settings.task.traits.picks else describe_scores
    print("In the simulated practice cell, through the control loop:")
    print(f"  target shown:    {describe(result.with_target)}")
    print(f"  no target shown: {describe(result.blind)}")
    print(f"Policy: {result.policy}\nAnimation: {result.animation}")


def inspect(
    capture: CapturePath,
    robot: RobotName,
    out: Path | None = None,
    as_json: AsJson = False,
    camera: CameraGuess = DEFAULTS.camera,
    arm: ArmChanges = DEFAULTS.arm,
) -> None:
    """Check a capture before training, and draw the simulated arm over its photos.

    Args:
        out: The picture to write, if not CAPTURE-overlay.png in the current folder.
    """
    report = api.inspect(capture, robot=robot, out=out, camera=camera, arm=arm)
    if as_json:
        print(json.dumps(asdict(report), default=str))
        return
    if report.camera_position is None:
        print(f"{report.photos} photos. The camera was not found.")
    else:
        place = ", ".join(f"{each:.3f}" for each in report.camera_position)
        print(f"{report.photos} photos. By the {report.camera_from}, the camera is at ({place}) m.")
    if report.part:
        print(report.part)
    print("\n".join(f"- {finding}" for finding in report.findings.values()) or "Nothing is off.")
    print(f"Overlay: {report.overlay}")


def transfer(
    capture: CapturePath, robot: RobotName, out: Out, settings: Settings = DEFAULTS
) -> None:
    """From a capture to a policy: calibrate, fit, train, evaluate and export."""
    _print_result(api.transfer(capture, robot=robot, out=out, settings=settings))


def calibrate(
    capture: CapturePath,
    robot: RobotName,
    out: Out,
    camera: CameraGuess = DEFAULTS.camera,
    arm: ArmChanges = DEFAULTS.arm,
) -> None:
    """Find the camera from a capture's markers, or without them from the arm itself."""
    calibration = api.calibrate(capture, robot=robot, out=out, camera=camera, arm=arm)
    print(json.dumps(calibration.to_json()))


def fit(capture: CapturePath, robot: RobotName, out: Out, settings: Settings = DEFAULTS) -> None:
    """Fit the translator to a capture's photos."""
    print(f"Samples: {api.fit(capture, robot=robot, out=out, settings=settings)}")


def train(
    robot: RobotName,
    out: Out,
    capture: Path | None = None,
    teacher: Path | None = None,
    settings: Settings = DEFAULTS,
) -> None:
    """Train, evaluate and export a policy.

    Args:
        capture: Train on frames translated to look like this capture, not on simulated ones.
        teacher: A run to start from. The other flags change its settings.
    """
    _print_result(
        api.train(robot=robot, out=out, capture=capture, teacher=teacher, settings=settings)
    )


def _describe_picks(scores: Any) -> str:
    return (
        f"{scores.picked:.1%} of {scores.episodes} episodes picked the part up, in "
        f"{scores.mean_steps:.0f} steps on average. {scores.empty_handed:.1%} ended empty-handed, "
        f"and {scores.crashed:.1%} crashed."
    )


def _print_result(result: "Result") -> None:
    if not hosts.leads():
        return
    scores, task = result.evaluation, api.settings_of(result.folder).task
    if task.traits.grasp_poses:
        print(
            f"In simulation: {scores.reached_10cm:.1%} of {scores.episodes} episodes came within "
            f"10 cm and 20 degrees of the grasp pose, {scores.reached_5cm:.1%} within 5 cm and 15."
        )
    elif task.traits.picks:
        print(f"In simulation, under contacts: {_describe_picks(scores)}")
    else:
        print(f"In simulation: {describe_scores(scores)}")
    if result.on_photos is not None:
        print(f"{result.on_photos}.")
    if result.policy is not None:
        print(f"Policy: {result.policy}")
    print(f"Report: {result.folder / 'report.html'}")


def export(run: RunPath, out: Path | None = None) -> None:
    """Write a run's policy file: from its last checkpoint, if the training was interrupted.

    Args:
        out: The file to write, if not RUN/policy.onnx.
    """
    print(f"Policy: {api.export(run, out=out)}")


def translate(
    run: RunPath,
    images: Annotated[
        Positional[Path], tyro.conf.arg(metavar="IMAGES", help="A folder of JPEG or PNG images.")
    ],
    out: Out,
    to: Literal["real", "plain"] = "real",
    distilled: bool = False,
) -> None:
    """Pass a folder of images through a run's translator.

    Args:
        to: Make simulated frames look like the cell, or photos look simulated.
        distilled: Use the run's distilled generator.
    """
    files = api.translate(run, images, out=out, to=to, distilled=distilled)
    print(f"{len(files)} images: {out}")


COMMANDS = (demo, inspect, transfer, calibrate, fit, translate, train, export)
