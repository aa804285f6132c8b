"""Timing one of the product's commands."""

import os
import subprocess
import sys
import time
from pathlib import Path


def timed(cache: Path, *arguments: object) -> float:
    """Return the seconds that `sim2real` takes with these arguments, and this compile cache."""
    variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    command, began = [sys.executable, "-m", "sim2real_jax", *map(str, arguments)], time.monotonic()
    subprocess.run(command, env=variables, stdout=sys.stderr, check=True)
    return time.monotonic() - began
