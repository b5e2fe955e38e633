"""Control flow that stays cheap under `vmap`.

With a batched predicate JAX runs both branches and selects among whole buffers. Here the
predicate is shared by all members, and those that it does not concern are masked.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxforms._base.trees import leaves_at, select, with_leaves
from jaxforms._base.types import Tree


@custom_vmap
def largest(x: Array) -> Array:
    """`x`, or under `vmap` its maximum over the members: for booleans, whether any is true."""
    return x


@largest.def_vmap
def _largest_of_members(_size: int, _batched: Any, x: Array) -> tuple[Array, bool]:
    return largest(x.max(0)), False


def when(condition: Array, change: Callable[[Tree], Tree], value: Tree) -> Tree:
    """`change(value)` if `condition`, else `value`; free if no member needs it."""
    return lax.cond(
        largest(condition), lambda x: select(condition, change(x), x), lambda x: x, value
    )


def runs_in_turn() -> bool:
    """Whether members with their own control flow are best run one after the other."""
    return jax.default_backend() == "cpu"


def over_members(function: Callable[..., Tree], axes: Tree, in_turn: bool) -> Callable[..., Tree]:
    """`vmap(function, axes)`, where `axes` has a 0 or None for each leaf of the arguments."""
    if not in_turn:
        return jax.vmap(function, axes)

    def mapped(*args: Tree) -> Tree:
        flat_axes = jax.tree.structure(args).flatten_up_to(tuple(axes))
        own = leaves_at(args, (i for i, axis in enumerate(flat_axes) if axis is not None))
        return lax.map(lambda member: function(*with_leaves(args, member)), own)

    return mapped
