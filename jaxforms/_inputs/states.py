"""States as users type them: numbers, arrays, nested lists, and pytrees of those."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxforms._base.types import Tree
from jaxforms._inputs.checks import as_array, is_numeric, require_finite
from jaxforms._program.tracers import namespace


def _typed_shape(value: Any) -> tuple[int, ...] | None:
    """The shape of nested lists or tuples of scalars; None for anything else."""
    if type(value) not in (list, tuple, range):
        return () if is_numeric(value) and np.ndim(value) == 0 else None
    shapes = set(map(_typed_shape, value))
    shape = shapes.pop() if len(shapes) == 1 else None
    return None if shape is None else (len(value), *shape)


def is_typed_array(value: Any) -> bool:
    """Whether `value` is an array written out as nested lists or tuples."""
    return type(value) in (list, tuple, range) and _typed_shape(value) is not None


def as_state(value: Any, name: str) -> Tree:
    """A pytree of finite float or complex arrays, in which typed-out lists are arrays."""
    state = jax.tree.map(lambda leaf: as_array(leaf, name), value, is_leaf=is_typed_array)
    if not sum(leaf.size for leaf in jax.tree.leaves(state)):
        raise ValueError(f"{name} is empty: give at least one number")
    require_finite(state, name)
    return state


def like_state(value: Any, state: Tree, name: str, *, broadcast: bool = False) -> Tree:
    """`value` as a pytree with the structure and shapes of `state`.

    With `broadcast`, one number may stand for a whole array, or for the whole state.
    """
    leaves, tree = jax.tree.flatten(state)
    value = _in_container_of(value, state)
    if broadcast and _typed_shape(value) == ():
        value = tree.unflatten([value] * len(leaves))
    try:
        parts = tree.flatten_up_to(value)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} must have the structure of u0, {tree}: {error}") from error
    pairs = zip(parts, leaves, strict=True)
    return tree.unflatten([_like_leaf(part, leaf, name, broadcast) for part, leaf in pairs])


def _in_container_of(value: Any, state: Tree) -> Any:
    """A list or a tuple may stand for the other, or for a named tuple of its length."""
    if type(value) not in (list, tuple):
        return value
    if type(state) in (list, tuple):
        return type(state)(value)
    if hasattr(state, "_fields") and len(value) == len(state):
        return type(state)(*value)
    return value


def _like_leaf(value: Any, leaf: Array, name: str, broadcast: bool) -> Array:
    array = as_array(value, name)
    if array.size == 1 and (broadcast or leaf.size == 1):
        return namespace(array).broadcast_to(array.reshape(()), leaf.shape)
    if array.shape != leaf.shape:
        raise ValueError(
            f"{name} has shape {array.shape}, but the state has shape {leaf.shape}: "
            "give one value for each component of u0"
        )
    return array
