"""The command line: one function a verb, whose signature gives its flags."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro
from tyro.conf import Positional

import sim2real_jax as api
from deploy.errors import Sim2RealError
from envs_mjx.robots import built_in_models
from sim2real_jax.settings import Settings

if TYPE_CHECKING:
    from train.scores import Evaluation

CapturePath = Annotated[
    Positional[Path], tyro.conf.arg(metavar="CAPTURE", help="A capture folder.")
]
RunPath = Annotated[Positional[Path], tyro.conf.arg(metavar="RUN", help="A run folder.")]
Out = Annotated[Path, tyro.conf.arg(metavar="FOLDER", help="Where to write.")]
RobotName = Annotated[str, tyro.conf.arg(metavar="|".join(built_in_models()), help="The arm.")]
Flags = Annotated[Settings, tyro.conf.arg(name="")]

DEFAULTS = Settings()
INTERRUPTED = 130


def demo(
    out: Out, robot: RobotName = "irb120", episodes: int = 100, settings: Flags = DEFAULTS
) -> None:
    """Run the whole chain in a simulated practice cell, with no hardware.

    Args:
        episodes: Episodes to run in the cell, with a target and again with none.
    """
    result = api.demo(out, robot=robot, episodes=episodes, settings=settings)
    print("In the simulated practice cell, through the control loop:")
    print(f"  target shown:    {_in_words(result.with_target)}")
    print(f"  no target shown: {_in_words(result.blind)}")
    print(f"Policy: {result.policy}\nAnimation: {result.animation}")


def transfer(capture: CapturePath, robot: RobotName, out: Out, settings: Flags = DEFAULTS) -> None:
    """From a capture to a policy: calibrate, fit, train, evaluate and export."""
    train(robot, out, capture, settings)


def calibrate(capture: CapturePath, robot: RobotName, out: Out) -> None:
    """Find the camera from a capture's markers."""
    print(json.dumps(api.calibrate(capture, robot=robot, out=out).to_json()))


def fit(capture: CapturePath, robot: RobotName, out: Out, settings: Flags = DEFAULTS) -> None:
    """Fit the translator to a capture's photos."""
    print(f"Samples: {api.fit(capture, robot=robot, out=out, settings=settings)}")


def train(
    robot: RobotName, out: Out, capture: Path | None = None, settings: Flags = DEFAULTS
) -> None:
    """Train, evaluate and export a policy.

    Args:
        capture: Train on frames translated to look like this capture, and not on plain ones.
    """
    result = api.train(robot=robot, out=out, capture=capture, settings=settings)
    print(f"In simulation: {_in_words(result.evaluation)}")
    print(f"Policy: {result.policy}")


def evaluate(run: RunPath, episodes: int = 1000, seed: int = 803) -> None:
    """Score a run's policy in simulation, and print the figures as JSON."""
    print(json.dumps(asdict(api.evaluate(run, episodes=episodes, seed=seed))))


def export(run: RunPath, out: Path | None = None) -> None:
    """Write a run's policy file.

    Args:
        out: The file to write, if not RUN/policy.onnx.
    """
    print(f"Policy: {api.export(run, out=out)}")


def run_command(arguments: list[str] | None = None) -> None:
    verbs = (demo, transfer, calibrate, fit, train, evaluate, export)
    try:
        tyro.extras.subcommand_cli_from_dict(
            {verb.__name__: verb for verb in verbs},
            prog="sim2real",
            description="From photos of a robot cell to a camera-only policy for its arm.",
            args=arguments,
        )
    except Sim2RealError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        sys.exit(
            f"error: {error}. Check that the path is a folder you can write to, with space left."
        )
    except KeyboardInterrupt:
        print("Interrupted. Finished stages are kept.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _in_words(scores: "Evaluation") -> str:
    return (
        f"{scores.stopped_10cm:.1%} of {scores.episodes} episodes ended within 10 cm of the goal, "
        f"{scores.stopped_5cm:.1%} within 5 cm; {scores.said_arrived:.1%} said they had arrived."
    )
