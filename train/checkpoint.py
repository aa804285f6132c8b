"""Orbax checkpoints that hold plain arrays, so that they load on any device."""

from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

Network = TypeVar("Network")


def save_network(folder: Path, network: Any) -> None:
    arrays = dict(zip(_names(network), map(np.asarray, jax.tree.leaves(network)), strict=True))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder.absolute(), arrays, force=True)


def load_network(folder: Path, like: Network) -> Network:
    """`like` gives only the structure and shapes, so it may come from `jax.eval_shape`."""
    leaves, structure = jax.tree.flatten(like)
    names = _names(like)
    blank = {name: np.empty(x.shape, x.dtype) for name, x in zip(names, leaves, strict=True)}
    with ocp.StandardCheckpointer() as checkpointer:
        arrays = checkpointer.restore(folder.absolute(), blank)
    if any(arrays[name].shape != blank[name].shape for name in names):
        raise ValueError("its arrays do not have the sizes that the settings give")
    return jax.tree.unflatten(structure, [jax.numpy.asarray(arrays[name]) for name in names])


def _names(tree: Any) -> list[str]:
    """Attribute paths such as `first-kernel`, less the part that Flax adds to its own."""
    paths = [path for path, _ in jax.tree.leaves_with_path(tree)]
    names = (jax.tree_util.keystr(path, simple=True, separator="-") for path in paths)
    return [name.removesuffix("-value") for name in names]
