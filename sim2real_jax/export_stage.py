"""Exporting a run's agent, in a process of its own.

Importing jax2onnx replaces functions of `jax.numpy` for good, which would break the caller's JAX.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deploy.errors import Sim2RealError

PROGRAM = """
import sys
from sim2real_jax.siblings import claim_siblings
claim_siblings()
from sim2real_jax.export_stage import export_here
export_here(*sys.argv[1:])
"""


@contextmanager
def exporting(run: Path, file: Path) -> Iterator[None]:
    """The export goes on beside the body of the `with`, and is finished on leaving it."""
    command = [sys.executable, "-P", "-c", PROGRAM, str(run), str(file)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield
            messages = child.communicate()[1].strip().splitlines()
        finally:
            child.kill()
    if child.returncode:
        raise Sim2RealError(f"The export failed. {messages[-1] if messages else 'It was killed.'}")


def export_here(run: str, file: str) -> None:
    from sim2real_jax.agent_stage import write_policy
    from sim2real_jax.run_folder import RunFolder

    try:
        write_policy(RunFolder.open(Path(run)), Path(file))
    except (Sim2RealError, OSError) as error:
        sys.exit(" ".join(str(error).split()))
