"""Paths such as ``args.0.k``, which name a field of a problem and a part of it."""

from typing import Any

import jax
import numpy as np

from jaxforms._base.types import Tree


def field_of(path: str) -> str:
    return path.split(".")[0]


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic | jax.Array)


def assign(field: Tree, path: str, value: Any, members: bool = False) -> Tree:
    """The content of a `field`, with `value` at the place that `path` gives within it.

    With `members`, both lead with an axis of members.
    """

    def descend(node: Tree, keys: list[str]) -> Tree:
        if not keys:
            # One number for each member may stand for a whole array, as it may in du0.
            fills = members and is_array(node) and is_array(value) and value.ndim == 1
            return np.broadcast_to(value, node.T.shape).T if fills else value
        if is_array(node):
            return _with_entry(np.asarray(node), keys, value, path, members)
        pairs, structure = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
        names = [jax.tree_util.keystr(key, simple=True) for key, _ in pairs]
        if keys[0] not in names:
            parts = ", ".join(filter(None, names)) or "none"
            raise ValueError(f"unknown axis {path!r}: there is no part {keys[0]!r}; parts: {parts}")
        children, k = [child for _, child in pairs], names.index(keys[0])
        children[k] = descend(children[k], keys[1:])
        return structure.unflatten(children)

    return descend(field, path.split(".")[1:])


def _with_entry(
    array: np.ndarray, keys: list[str], value: Any, path: str, members: bool
) -> np.ndarray:
    changed: Any = array.astype(np.result_type(array, np.asarray(value)))
    try:
        changed[(*[slice(None)] * members, *map(int, keys))] = value
    except (ValueError, IndexError) as error:
        shape = array.shape[members:]
        raise ValueError(f"the axis {path!r} does not fit an array of shape {shape}") from error
    return changed
