"""Orbax checkpoints that hold plain arrays, so that they load on any device."""

import errno
import os
import shutil
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

Network = TypeVar("Network")

SPARE_BYTES = 10**6
# Attributes that were renamed, and the keys under which checkpoints still store them.
STORED_NAMES = {
    "keypoint_head": "finder",
    "keypoints": "landmarks",
    "stabilizer": "steadier",
    "runner_state": "playing",
    "buffer": "store",
    "sample": "look",
    "camera_shift": "knock",
    "inverse_shift": "unknock",
    "expert_labels": "taught",
    "privileged_observations": "critic_views",
    "simulated": "plain",
    "generator_pair": "make",
    "discriminators": "judge",
    "generator_optimizer": "for_make",
    "discriminator_optimizer": "for_judge",
}


def save_network(folder: Path, network: Any) -> None:
    arrays = dict(zip(_names(network), map(np.asarray, jax.tree.leaves(network)), strict=True))
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Orbax would meet a full disk in its own threads, and print their tracebacks.
    if shutil.disk_usage(folder.parent).free < SPARE_BYTES + sum(x.nbytes for x in arrays.values()):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
    with _checkpointer() as checkpointer:
        checkpointer.save(folder.absolute(), arrays, force=True)


def load_arrays(folder: Path, like: Network, *, partial: bool = False) -> Network:
    """Return NumPy arrays in the structure of `like`, which may come from `jax.eval_shape`.

    If `partial`, it may have None in place of parts of what was saved.
    """
    leaves, structure = jax.tree.flatten(like)
    names = _names(like)
    blank = {name: np.empty(x.shape, x.dtype) for name, x in zip(names, leaves, strict=True)}
    with _checkpointer() as checkpointer:
        arrays = checkpointer.restore(
            folder.absolute(), args=ocp.args.PyTreeRestore(blank, partial_restore=partial)
        )
    if any(np.shape(arrays[name]) != blank[name].shape for name in names):
        raise ValueError("its arrays do not have the sizes that the settings give")
    return jax.tree.unflatten(structure, [np.asarray(arrays[name]) for name in names])


def load_network(folder: Path, like: Network) -> Network:
    return jax.tree.map(jax.numpy.asarray, load_arrays(folder, like))


def _checkpointer() -> ocp.Checkpointer:
    """It waits for no other process, and skips compression: noisy frames barely shrink."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(own, {own}, f"process-{own}")
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _names(tree: Any) -> list[str]:
    """Return each leaf's key: its attribute path, such as `first-kernel`, less Flax's `-value`."""
    paths = [path for path, _ in jax.tree.leaves_with_path(tree)]
    names = (jax.tree_util.keystr(path, simple=True, separator="-") for path in paths)
    parts = (name.removesuffix("-value").split("-") for name in names)
    return ["-".join(STORED_NAMES.get(part, part) for part in name) for name in parts]
