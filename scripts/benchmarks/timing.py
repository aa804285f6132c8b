"""Timing a program in a process of its own."""

import os
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parents[2]
COMMAND = ("-m", "sim2real_jax")


def timed(
    cache: Path, *arguments: object, checkout: Path = HERE, until: str | None = None
) -> float:
    """Return the seconds until Python ends, or prints `until`, with this compile cache."""
    variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache), "PYTHONPATH": str(checkout)}
    command, began = [sys.executable, *map(str, arguments)], time.monotonic()
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=variables, cwd=checkout, **output) as program:
        for line in program.stdout:
            print(line, end="", file=sys.stderr)
            if until and until in line:
                program.kill()
                return time.monotonic() - began
    if program.returncode:
        raise SystemExit(f"{command} failed.")
    return time.monotonic() - began
