"""Several processes as one job, through `jax.distributed`. A single process never imports JAX here.

The first process is the leader. It alone writes a run's folder, which all must be able to read.
"""

import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from deploy.errors import Sim2RealError
from sim2real_jax.runtime.cpu import tune_for_jax

ADDRESS, COUNT, INDEX = "JAX_COORDINATOR_ADDRESS", "SIM2REAL_PROCESSES", "SIM2REAL_PROCESS"
HEARTBEAT_S, SHUTDOWN_S, LONGEST_WAIT_MS = 30, 60, 20 * 24 * 3600 * 1000
PEER_ERROR_WORDS = ("gloo", "nccl", "coordination", "barrier")
PEER_LOST = "Another process of this job has ended. Start them all again: the run resumes."
SHARE_OR_PART = f"Give all one --out that they can see, or set {COUNT}=1 to run apart."

_barrier_ids = itertools.count()


def are_many() -> bool:
    return (jax := sys.modules.get("jax")) is not None and jax.distributed.is_initialized()


def index() -> int:
    return sys.modules["jax"].process_index() if are_many() else 0


def count() -> int:
    return sys.modules["jax"].process_count() if are_many() else 1


def leads() -> bool:
    return index() == 0


@contextmanager
def together() -> Iterator[None]:
    """Join the job that the environment names, if any. Its processes leave the block together."""
    if not are_many() and (job := _job_from_environment()) is not None:
        _join(job)
    if are_many() and (jax := sys.modules["jax"]).default_backend() == "cpu":
        # A cached program and a newly compiled one never complete each other's collectives.
        jax.config.update("jax_enable_compilation_cache", False)
    try:
        yield
        meet()
    except (RuntimeError, ValueError) as error:
        if are_many() and any(word in str(error).lower() for word in PEER_ERROR_WORDS):
            raise Sim2RealError(PEER_LOST) from None
        raise


def meet() -> None:
    """Wait at a barrier for every process, with no time limit while they are all alive."""
    if are_many():
        from orbax.checkpoint.multihost import get_barrier_sync_fn

        get_barrier_sync_fn()(key=f"sim2real-{next(_barrier_ids)}", timeout_ms=LONGEST_WAIT_MS)


def as_leader_says(flag: bool) -> bool:
    """Return the leader's value of the flag, in every process."""
    if not are_many():
        return flag
    from jax.experimental.multihost_utils import broadcast_one_to_all

    return bool(broadcast_one_to_all(flag))


def _job_from_environment() -> dict[str, int] | None:
    """Return the arguments that join the job, or None. Under `srun` JAX finds them itself."""
    given = os.environ
    if given.get(COUNT) == "1":
        return None
    if COUNT not in given and INDEX not in given:
        return {} if given.get("SLURM_STEP_NUM_TASKS", "1") != "1" else None
    try:
        total, own, _ = int(given[COUNT]), int(given[INDEX]), int(given[ADDRESS].rsplit(":")[-1])
    except (KeyError, ValueError):
        total = own = 0
    if not 0 <= own < total:
        raise Sim2RealError(
            f"Set {ADDRESS} to the first process's HOST:PORT, {COUNT} to their number, and "
            f"{INDEX} to this one's, from 0."
        )
    return {"num_processes": total, "process_id": own}


def _join(job: dict[str, int]) -> None:
    import jax

    tune_for_jax()
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            **job,  # type: ignore[arg-type]
            heartbeat_timeout_seconds=HEARTBEAT_S,
            shutdown_timeout_seconds=SHUTDOWN_S,
        )
    except RuntimeError as error:
        raise Sim2RealError(f"Cannot join the other processes: {error}") from None
