"""Orbax checkpoints that hold plain arrays, so that they load on any device."""

from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx

Network = TypeVar("Network", bound=nnx.Module)


def save_network(folder: Path, network: nnx.Module) -> None:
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


def _names(network: nnx.Module) -> list[str]:
    """Attribute paths such as `first-kernel`, less the last part, which is Flax's own."""
    paths = [path for path, _ in jax.tree.leaves_with_path(network)]
    return [jax.tree_util.keystr(path[:-1], simple=True, separator="-") for path in paths]
