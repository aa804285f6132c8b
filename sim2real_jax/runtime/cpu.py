"""Process-wide settings that speed up JAX on a CPU. Nothing here imports JAX."""

import ctypes
import gc
import math
import os
import platform
import sys
from contextlib import suppress

MAX_CPU_DEVICES = 8
# For glibc's `mallopt`: M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes.
MALLOC_OPTIONS = {-1: 2**30, -2: 2**26, -3: 2**25}
GC_THRESHOLD = 50_000  # At Python's 700, garbage collection takes a sixth of JAX's tracing time.


def tune_for_jax() -> None:
    """Every command and call that computes with JAX begins with this."""
    _use_every_core()
    _keep_freed_memory()
    if 0 < gc.get_threshold()[0] < GC_THRESHOLD:
        gc.set_threshold(GC_THRESHOLD)


def _use_every_core() -> None:
    """Make each core a JAX device: XLA parallelizes small operations far worse by itself.

    It has no effect once JAX has started, or when the user has chosen a count.
    """
    if "device_count" in os.environ.get("XLA_FLAGS", ""):
        return
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    count = min(2 ** int(math.log2(cores)), MAX_CPU_DEVICES)
    if (jax := sys.modules.get("jax")) is None:
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(count))  # JAX reads it on import.
    elif jax.config.values["jax_num_cpu_devices"] < 0:
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)


def _keep_freed_memory() -> None:
    """Stop glibc from unmapping the buffers that XLA frees after each call.

    Mapping them anew takes a sixth of training's time.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, size in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)
