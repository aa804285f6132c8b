"""Exporting a run's agent, in a child process that runs while the agent is evaluated.

jax2onnx patches JAX's functions while it works, which would break the caller's other threads.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from deploy.capture.tables import read_table
from deploy.errors import Sim2RealError
from deploy.files import write_whole
from deploy.policy_file import METADATA_KEY
from deploy.policy_score import MEASURES, Score
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runtime.subprocesses import python_command

# Importing jax2onnx draws random weights for its examples, which otherwise compile for seconds.
CHILD_VARIABLES = {
    "JAX_PLATFORMS": "cpu",
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    "JAX_DEFAULT_PRNG_IMPL": "unsafe_rbg",
}
# Without Equinox, jax2onnx skips its plugins for that library, which take half of its import.
PROGRAM = """
import gc, logging, sys
gc.disable()
logging.disable()
sys.modules["equinox"] = None
from sim2real_jax.stages.export import export_in_child
export_in_child(*sys.argv[1:])
"""


@contextmanager
def exporting(run: Path, file: Path, encoder: Any = None) -> Iterator[Callable[[], None]]:
    """Yield a function to call once the run has its agent. The file is written on exit.

    The child imports its libraries until that call, and exports during the rest of the `with`.
    The agent must have been evaluated by the end of it, since the file holds the score.
    """
    if encoder is not None:  # A child process would not have its code.
        from sim2real_jax.stages.policy_file import policy_bytes

        yield lambda: None
        write_whole(file, _with_score(policy_bytes(RunFolder.open(run), encoder), run))
        return
    command = python_command(PROGRAM, str(run))
    environment, pipe = os.environ | CHILD_VARIABLES, subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=pipe) as child:

        def begin() -> None:
            with suppress(BrokenPipeError):  # The child has failed. Its message is read below.
                os.write(child.stdin.fileno(), b"\n")  # type: ignore[union-attr]

        try:
            yield begin
            content, messages = child.communicate(b"\n")
        finally:
            child.kill()
    if child.returncode:
        lines = messages.decode(errors="replace").strip().splitlines()
        raise Sim2RealError(f"The export failed. {lines[-1] if lines else 'It was killed.'}")
    write_whole(file, _with_score(content, run))


def run_score(run: RunFolder) -> Score:
    """Return the run's score in simulation, or on the robot if it was finetuned there."""
    settings = run.agent.settings()
    kind = {"tracks": settings.tracks, "tells_arrival": settings.task.tells_arrival}
    if not run.finetune.exists():
        return run.evaluation.parse(lambda values: Score.of(values, **kind))
    names = [*MEASURES, "episodes"]
    rows = {row.number("steps"): row for row in read_table(run.curve, ["steps", *names])}
    best = rows[run.agent.read().kept_steps]
    return Score.of({name: best.number(name) for name in names}, **kind)


def _with_score(content: bytes, run: Path) -> bytes:
    import onnx

    model = onnx.load_from_string(content)
    (info,) = (entry for entry in model.metadata_props if entry.key == METADATA_KEY)
    score = run_score(RunFolder.open(run))
    info.value = json.dumps(json.loads(info.value) | {"score": asdict(score)})
    return model.SerializeToString()


def export_in_child(run: str) -> None:
    """Wait for a line on standard input, then write the policy file to standard output."""
    try:
        with redirect_stdout(sys.stderr):
            from sim2real_jax.stages.policy_file import policy_bytes
            from train.export import load_converter

            load_converter()
            if not sys.stdin.readline():  # The parent has ended.
                return
            content = policy_bytes(RunFolder.open(Path(run)))
    except (Sim2RealError, OSError) as error:
        sys.exit(" ".join(str(error).split()))
    sys.stdout.buffer.write(content)
