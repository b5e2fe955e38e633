"""The containers of a state as JSON, so that a file opens without the user's classes."""

from collections import OrderedDict, namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any

import jax
import numpy as np

from jaxforms._base.types import Tree


def state_to_json(node: Tree) -> Any:
    """The state's containers as JSON. A class of the user's becomes a named tuple."""
    if node is None:
        return None
    if isinstance(node, jax.ShapeDtypeStruct):
        return {"shape": node.shape, "dtype": node.dtype.name}
    pairs, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    keys, children = [path[0] for path, _ in pairs], [state_to_json(child) for _, child in pairs]
    if isinstance(node, Mapping):
        names = [getattr(key, "key", str(key)) for key in keys]
        is_sorted = type(node) is dict and all(type(name) in (str, int) for name in names)
        names = [name if type(name) in (str, int) else str(name) for name in names]
        return {"dict" if is_sorted else "ordered": children, "keys": names}
    if keys and all(isinstance(key, jax.tree_util.GetAttrKey) for key in keys):
        return {"named": children, "keys": [key.name for key in keys]}
    return {"list" if isinstance(node, list) else "tuple": children}


def state_from_json(node: Any) -> Tree:
    """The containers again, with a `ShapeDtypeStruct` for each array."""
    if node is None:
        return None
    if "shape" in node:
        return jax.ShapeDtypeStruct(tuple(node["shape"]), np.dtype(node["dtype"]))
    (kind,) = node.keys() - {"keys"}
    children = [state_from_json(child) for child in node[kind]]
    if kind in ("dict", "ordered"):
        return (dict if kind == "dict" else OrderedDict)(zip(node["keys"], children, strict=True))
    if kind == "named":
        return _named_tuple(tuple(node["keys"]))(*children)
    return {"list": list, "tuple": tuple}[kind](children)


@cache
def _named_tuple(fields: tuple[str, ...]) -> Any:
    return namedtuple("State", fields, rename=True)
