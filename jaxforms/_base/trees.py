"""Small operations on pytrees of arrays."""

from collections.abc import Iterable, Mapping

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.types import Flag, Tree

Leaves = dict[int, Array]  # some leaves of a pytree, by their position among all its leaves


def leaves_at(tree: Tree, positions: Iterable[int]) -> Leaves:
    leaves = jax.tree.leaves(tree)
    return {i: leaves[i] for i in positions}


def with_leaves(tree: Tree, changed: Mapping[int, Tree]) -> Tree:
    """`tree`, with the leaves at some positions replaced."""
    leaves, structure = jax.tree.flatten(tree)
    return structure.unflatten([changed.get(i, leaf) for i, leaf in enumerate(leaves)])


def shapes_of(tree: Tree) -> Tree:
    """Without the values, and without the devices on which they lie."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), tree)


def zeros_like(tree: Tree) -> Tree:
    return jax.tree.map(jnp.zeros_like, tree)


def select(condition: Flag, chosen: Tree, other: Tree) -> Tree:
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), chosen, other)


def differentiable_if(condition: Flag, tree: Tree) -> Tree:
    """`tree`, with derivatives only if `condition` holds.

    A result that `jnp.where` discards may be NaN, and so may its derivative, which reverse mode
    would multiply by zero and add to the rest. Cutting the inputs off keeps it out.
    """

    def gate(x: Array) -> Array:
        is_inexact = jnp.issubdtype(jnp.result_type(x), jnp.inexact)
        return jnp.where(condition, x, lax.stop_gradient(x)) if is_inexact else x

    return jax.tree.map(gate, tree)
