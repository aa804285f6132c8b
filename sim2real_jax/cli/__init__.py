"""The command line: one function a verb, whose signature gives its flags."""

import os
import sys

import tyro

from deploy.deadline import cause_of
from deploy.errors import Sim2RealError
from sim2real_jax import hosts
from sim2real_jax.cli import checking, hardware, judging, sweeping, training
from sim2real_jax.cli.base_settings import with_base_settings
from sim2real_jax.resources import shortages_named

INTERRUPTED = 130


def run_command(arguments: list[str] | None = None) -> None:
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        verbs = (*training.VERBS, *sweeping.VERBS, *judging.VERBS, *hardware.VERBS, *checking.VERBS)
        with shortages_named("the output"):
            tyro.extras.subcommand_cli_from_dict(
                {verb.__name__: with_base_settings(verb, arguments) for verb in verbs},
                prog="sim2real",
                description="From photos of a robot cell to a camera-only policy for its arm.",
                args=arguments,
            )
    except Sim2RealError as error:
        _leave(f"error: {error}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        _leave(f"error: {error}. Check that the path is a folder you can write to.")
    except KeyboardInterrupt as error:
        print(f"{cause_of(error)} Finished work is kept.", file=sys.stderr)
        _leave(INTERRUPTED)


def _leave(how: str | int) -> None:
    if not hosts.are_many():
        sys.exit(how)
    if isinstance(how, str):
        print(how, file=sys.stderr, flush=True)
    os._exit(1 if isinstance(how, str) else how)  # JAX would wait for the others on its way out.
