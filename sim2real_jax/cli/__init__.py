"""The command line: one function a verb, whose signature gives its flags."""

import os
import sys

import tyro

from deploy.deadline import cause_of
from deploy.errors import Sim2RealError
from sim2real_jax import hosts
from sim2real_jax.cli import hardware, judging, sweeping, training
from sim2real_jax.cli.base_settings import with_base_settings
from sim2real_jax.resources import shortages_named

INTERRUPTED = 130


def run_command(arguments: list[str] | None = None) -> None:
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        verbs = (*training.VERBS, *sweeping.VERBS, *judging.VERBS, *hardware.VERBS)
        with shortages_named("the output"):
            tyro.extras.subcommand_cli_from_dict(
                {verb.__name__: with_base_settings(verb, arguments) for verb in verbs},
                prog="sim2real",
                description="From photos of a robot cell to a camera-only policy for its arm.",
                args=arguments,
            )
    except Sim2RealError as error:
        if hosts.are_many():  # On its way out, JAX would wait for the others.
            print(f"error: {error}", file=sys.stderr, flush=True)
            os._exit(1)
        sys.exit(f"error: {error}")
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        sys.exit(f"error: {error}. Check that the path is a folder you can write to, with space.")
    except KeyboardInterrupt as error:
        print(f"{cause_of(error)} Finished work is kept.", file=sys.stderr)
        sys.exit(INTERRUPTED)
