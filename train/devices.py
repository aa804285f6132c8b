"""Spreading a batch over devices, with the cores of a CPU counted as devices."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, wraps
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")

AXIS, TRIALS = "batch", "members"
WHOLE, SPLIT, EACH = PartitionSpec(), PartitionSpec(AXIS), PartitionSpec(TRIALS)
# For a CPU. The first two each halve compiling, and the second slows a program by a tenth at most.
# The third keeps sums of three numbers out of a library.
FAST_COMPILE_OPTIONS = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT",
}


def mesh_for(batch: int, *, every_host: bool = False) -> Mesh:
    """As many devices as divide the batch: this process's, or the same number of each one's."""
    hosts = range(jax.process_count()) if every_host else [jax.process_index()]
    owned = [[each for each in jax.devices() if each.process_index == host] for host in hosts]
    most = min(map(len, owned))
    count = max(n for n in range(1, most + 1) if batch % (n * len(hosts)) == 0)
    return Mesh([device for devices in owned for device in devices[:count]], (AXIS,))


def trials_mesh(devices: int) -> Mesh:
    """Each of these devices has whole runs of its own."""
    return Mesh(np.array(jax.local_devices()[:devices])[:, None], (TRIALS, AXIS))


def shard(
    function: Callable[..., Any],
    mesh: Mesh,
    inputs: Any,
    outputs: Any,
    donate: tuple[int, ...] = (),
    *,
    unoptimized: bool = False,
    fast_compile: bool = False,
) -> Any:
    """Compile `function` to run on every device, each argument and result `WHOLE` or `SPLIT`.

    With `unoptimized`, it compiles in under half the time and runs at half the speed.
    `fast_compile` is for a job of under a minute, where compiling counts as much as running.
    """
    shared = jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    options = _options(unoptimized) if fast_compile or unoptimized else {}
    placed = jax.tree.map(partial(NamedSharding, mesh), outputs)
    return jax.jit(shared, out_shardings=placed, donate_argnums=donate, compiler_options=options)


def brief_jit(function: Callable[..., Any], *, unoptimized: bool = False) -> Callable[..., Any]:
    """Like `jax.jit`, for a program that takes longer to compile than all its calls together.

    It cannot be called from inside another jitted program.
    """
    program = cache(lambda: jax.jit(function, compiler_options=_options(unoptimized)))
    return wraps(function)(lambda *arguments: program()(*arguments))


def _options(unoptimized: bool) -> dict[str, Any]:
    return _fast_compile_options() | ({"xla_backend_optimization_level": 0} if unoptimized else {})


@cache
def _fast_compile_options() -> dict[str, Any]:
    """Those that this XLA has. Each release drops some."""
    known = {}
    for name, value in FAST_COMPILE_OPTIONS.items() if jax.default_backend() == "cpu" else ():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: 0, compiler_options={name: value}).lower().compile()
            known[name] = value
    return known


@contextlib.contextmanager
def compiling() -> Iterator[Callable[..., Any]]:
    """Gives `begin(program, *arguments)`, which returns the shapes of a jitted program's results.

    That program compiles in a thread while the next is traced, and is ready after the `with`.
    """
    with ThreadPoolExecutor() as pool:

        def begin(program: Any, *arguments: Any) -> Any:
            lowered = program.lower(*arguments)
            pool.submit(lowered.compile)  # A failure comes up again when the program is called.
            return lowered.out_info

        yield begin


def place(tree: Tree, mesh: Mesh, how: PartitionSpec) -> Tree:
    """On a mesh of several processes, each must give the same whole arrays."""
    sharding = NamedSharding(mesh, how)
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)

    def own_parts(leaf: Any) -> jax.Array:
        return jax.make_array_from_callback(np.shape(leaf), sharding, np.asarray(leaf).__getitem__)

    return jax.tree.map(own_parts, tree)


def gathered(tree: Tree) -> Tree:
    """As whole NumPy arrays. If they are shared out among processes, all of those must ask."""

    def whole(leaf: jax.Array) -> np.ndarray:
        if leaf.is_fully_addressable or leaf.is_fully_replicated:
            return np.asarray(leaf)
        return multihost_utils.process_allgather(leaf, tiled=True)

    return jax.tree.map(whole, tree)


def mean_over_devices(tree: Tree) -> Tree:
    """Inside `shard`. One flat exchange, since each makes the devices wait for one another."""
    flat, unflatten = ravel_pytree(tree)
    return unflatten(jax.lax.pmean(flat, AXIS))


def connect(mesh: Mesh) -> None:
    """Processes must make their first exchange within 30 s, and compiling can differ by more."""
    if mesh.is_multi_process:
        shard(mean_over_devices, mesh, WHOLE, WHOLE)(np.float32(0)).block_until_ready()
