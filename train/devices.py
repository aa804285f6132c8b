"""Spreading a batch over devices, with the cores of a CPU counted as devices."""

import contextlib
import math
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")

AXIS = "batch"
WHOLE, SPLIT = PartitionSpec(), PartitionSpec(AXIS)
MOST_CPU_DEVICES = 8


def use_every_core() -> None:
    """One device a core: XLA shares out small operations far worse by itself.

    It has no effect once JAX has started, or when the user has chosen a count.
    """
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get(
        "XLA_FLAGS", ""
    ):
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        with contextlib.suppress(RuntimeError):
            jax.config.update(
                "jax_num_cpu_devices", min(2 ** int(math.log2(cores)), MOST_CPU_DEVICES)
            )


def mesh_for(batch: int) -> Mesh:
    """As many devices as divide the batch."""
    return Mesh(jax.devices()[: math.gcd(batch, jax.device_count())], (AXIS,))


def spread(
    function: Callable[..., Any],
    mesh: Mesh,
    inputs: Any,
    outputs: Any,
    donate: tuple[int, ...] = (),
) -> Any:
    """Compile `function` to run on every device, each argument and result `WHOLE` or `SPLIT`."""
    shared = jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    return jax.jit(shared, donate_argnums=donate)


def place(tree: Tree, mesh: Mesh, how: PartitionSpec) -> Tree:
    return jax.device_put(tree, NamedSharding(mesh, how))


def mean_over_devices(tree: Tree) -> Tree:
    """Inside `spread`. One flat exchange, since each makes the devices wait for one another."""
    flat, unflatten = ravel_pytree(tree)
    return unflatten(jax.lax.pmean(flat, AXIS))
