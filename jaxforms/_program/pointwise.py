"""A traced function at several points at once, with the points on the last axis throughout.

`jax.vmap` gives the same values, but moves the points to the front at every `stack`,
`reshape` or broadcast. The compiled loops then run across the points, not along them.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.types import Tree
from jaxforms._program.capture import Captured, Step, bind

_ELEMENTWISE = {"add", "sub", "mul", "div", "max", "min", "select_n"}


class _AtPoints:
    """An array that has the points as an additional, last axis."""

    def __init__(self, array: Array) -> None:
        self.array = array


def at_points(traced: Captured, varying: tuple[Array, ...], *shared: Tree) -> Array:
    """`traced(*varying, *shared)`, where each of `varying` has the points on its last axis."""
    count = varying[0].shape[-1]

    def spread(x: Any) -> Array:
        if isinstance(x, _AtPoints):
            return x.array
        return jnp.broadcast_to(jnp.asarray(x)[..., None], (*jnp.shape(x), count))

    def apply(step: Step, operands: list[Any]) -> Any:
        name, params = step.primitive.name, step.params
        if not any(isinstance(x, _AtPoints) for x in operands):
            return bind(step, operands)
        if name in ("concatenate", "stack"):  # their axis counts from the front
            return _AtPoints(bind(step, [spread(x) for x in operands]))
        if name == "broadcast_in_dim":
            shape, kept = params["shape"], params["broadcast_dimensions"]
            return _AtPoints(
                lax.broadcast_in_dim(operands[0].array, (*shape, count), (*kept, len(shape)))
            )
        if name == "reshape" and params["dimensions"] is None:
            return _AtPoints(operands[0].array.reshape(*params["new_sizes"], count))
        if name in _ELEMENTWISE:
            operands = [_AtPoints(spread(x)) if getattr(x, "shape", ()) else x for x in operands]
        own = {i: x.array for i, x in enumerate(operands) if isinstance(x, _AtPoints)}
        mapped = jax.vmap(
            lambda own: bind(step, [own.get(i, x) for i, x in enumerate(operands)]), -1, -1
        )
        return jax.tree.map(_AtPoints, mapped(own))

    return spread(traced(*map(_AtPoints, varying), *shared, bind=apply))
