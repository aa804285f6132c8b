"""The command line: one function a verb, whose signature gives its flags."""

import sys

import tyro

from deploy.deadline import cause_of
from deploy.errors import Sim2RealError
from sim2real_jax.cli import hardware, judging, training
from sim2real_jax.cli.preset_flag import with_preset

INTERRUPTED = 130


def run_command(arguments: list[str] | None = None) -> None:
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        verbs = (*training.VERBS, *judging.VERBS, *hardware.VERBS)
        tyro.extras.subcommand_cli_from_dict(
            {verb.__name__: with_preset(verb, arguments) for verb in verbs},
            prog="sim2real",
            description="From photos of a robot cell to a camera-only policy for its arm.",
            args=arguments,
        )
    except Sim2RealError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        sys.exit(f"error: {error}. Check that the path is a folder you can write to, with space.")
    except KeyboardInterrupt as error:
        print(f"{cause_of(error)} Finished work is kept.", file=sys.stderr)
        sys.exit(INTERRUPTED)
