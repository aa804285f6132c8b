"""The command line: one function for each command, whose signature gives its flags."""

import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from typing import NoReturn

import tyro
from platformdirs import user_cache_dir

from deploy.errors import Sim2RealError
from deploy.safety.deadline import cause_of
from deploy.text import printable
from sim2real_jax.cli import evaluation, hardware, locating, sweeps, tools, training
from sim2real_jax.cli.settings_flags import with_settings_flags
from sim2real_jax.cli.streams import printable_output
from sim2real_jax.runtime import hosts
from sim2real_jax.runtime.cpu import tune_for_jax
from sim2real_jax.runtime.memory import shortages_named

EXIT_INTERRUPTED, MAX_CACHE_BYTES = 130, 2 * 10**9
COMMANDS = (
    *training.COMMANDS,
    *sweeps.COMMANDS,
    *evaluation.COMMANDS,
    *hardware.COMMANDS,
    *locating.COMMANDS,
    *tools.COMMANDS,
)
DESCRIPTION = """From photos of a robot cell to a policy that takes its arm to a part.

`sim2real COMMAND --help` describes a command, and `sim2real --version` prints the version."""


def run_command(arguments: list[str] | None = None) -> None:
    arguments = _with_current_names(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["--version"]:
        print(f"sim2real {version('sim2real-jax')}")
        return
    try:
        _prepare_process()
        with printable_output(), shortages_named("the output"):
            tyro.extras.subcommand_cli_from_dict(
                {command.__name__: _subcommand(command, arguments) for command in COMMANDS},
                prog="sim2real",
                description=DESCRIPTION,
                args=["--help" if each == "--help-all" else each for each in arguments],
            )
    except Sim2RealError as error:
        _exit(f"error: {error}")
    except ModuleNotFoundError:
        if find_spec("jax"):
            raise
        _exit(
            f"error: `sim2real {arguments[0]}` needs JAX, which this installation lacks. Run it on "
            "the computer that trains, or install everything with `pip install .` in a clone."
        )
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        _exit(f"error: {printable(str(error))}. Check that the path is a folder you can write to.")
    except KeyboardInterrupt as error:
        print(f"{cause_of(error)} Finished work is kept.", file=sys.stderr)
        _exit(EXIT_INTERRUPTED)


def _with_current_names(arguments: list[str]) -> list[str]:
    """Read `bench` as `speed`, and `evaluate --bench` as `robustness`."""
    match arguments:
        case ["bench", *rest]:
            return ["speed", *rest]
        case ["evaluate", *rest] if "--bench" in rest:
            return ["robustness", *(each for each in rest if each != "--bench")]
    return arguments


def _subcommand(command: Callable[..., None], arguments: list[str]) -> Callable[..., None]:
    """Return the command if it is the chosen one, or else a stand-in with only its summary.

    Building every command's flags would take a second.
    """
    if arguments[:1] == [command.__name__]:
        return with_settings_flags(command, arguments)

    def stand_in() -> None: ...

    stand_in.__doc__ = (command.__doc__ or "").splitlines()[0]
    return stand_in


def _prepare_process() -> None:
    """Tune the process for JAX, without importing it: many commands never do."""
    tune_for_jax()
    # Child processes inherit the compilation cache from the environment.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = user_cache_dir("sim2real")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def _exit(status: str | int) -> NoReturn:
    """Like `sys.exit`, but without JAX's wait for the other processes of a distributed job."""
    if not hosts.are_many():
        sys.exit(status)
    if isinstance(status, str):
        print(status, file=sys.stderr, flush=True)
    os._exit(1 if isinstance(status, str) else status)
