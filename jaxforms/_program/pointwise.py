"""A traced function at several points at once, with the points on the last axis throughout.

`jax.vmap` gives the same values, but moves the points to the front at every `stack`,
`reshape` or broadcast. The compiled loops then run across the points, not along them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Shaped

from jaxforms._base.trees import Leaves
from jaxforms._base.types import Tree
from jaxforms._program import names
from jaxforms._program.capture import Captured
from jaxforms._program.steps import Step, bind


@dataclass(frozen=True, eq=False)
class _Varying:
    """A value that differs between the points. Any other value is shared by all of them."""

    array: Shaped[Array, "*shape points"]


type Operand = _Varying | Array


def at_points(
    traced: Captured, varying: tuple[Shaped[Array, "... points"], ...], *shared: Tree
) -> Tree:
    """`traced(*varying, *shared)`, where each of `varying` has the points on its last axis."""
    count = varying[0].shape[-1]
    result = traced(*map(_Varying, varying), *shared, bind=partial(_bind_at_points, count=count))
    return jax.tree.map(lambda x: _spread(x, count), result)


def _bind_at_points(step: Step, operands: list[Operand], count: int) -> Any:
    if not any(isinstance(x, _Varying) for x in operands):
        return bind(step, operands)
    if step.name in names.JOINS:
        # Their axis counts from the front, so one more axis at the end does not disturb them.
        return _Varying(bind(step, [_spread(x, count) for x in operands]))
    if step.name == names.BROADCAST:
        return _Varying(_broadcast(step, _spread(operands[0], count)))
    if step.name == names.RESHAPE and step.params[names.RESHAPE_TRANSPOSITION] is None:
        shape = step.params[names.RESHAPE_SHAPE]
        return _Varying(_spread(operands[0], count).reshape(*shape, count))
    if step.name in names.ELEMENTWISE:
        # Beside a shared array `vmap` would move the points to the front. A scalar does no harm.
        is_scalar = lambda x: not isinstance(x, _Varying) and jnp.ndim(x) == 0
        operands = [x if is_scalar(x) else _Varying(_spread(x, count)) for x in operands]
    return _map_over_points(step, operands)


def _spread(x: Operand, count: int) -> Shaped[Array, "*shape points"]:
    """The value at each point, be it varying or shared."""
    if isinstance(x, _Varying):
        return x.array
    return jnp.broadcast_to(jnp.asarray(x)[..., None], (*jnp.shape(x), count))


def _broadcast(step: Step, x: Shaped[Array, "*old points"]) -> Shaped[Array, "*new points"]:
    shape, kept = step.params[names.BROADCAST_SHAPE], step.params[names.BROADCAST_KEPT_AXES]
    return lax.broadcast_in_dim(x, (*shape, x.shape[-1]), (*kept, len(shape)))


def _map_over_points(step: Step, operands: list[Operand]) -> Any:
    varying = {i: x.array for i, x in enumerate(operands) if isinstance(x, _Varying)}

    def at_one_point(own: Leaves) -> Any:
        return bind(step, [own.get(i, x) for i, x in enumerate(operands)])

    # `vmap` refuses some effects, and would act out those of both branches of a `cond`.
    if step.has_effects:
        results = _one_after_another(at_one_point, varying)
    else:
        results = jax.vmap(at_one_point, in_axes=-1, out_axes=-1)(varying)
    return jax.tree.map(_Varying, results)


def _one_after_another(function: Callable[[Leaves], Tree], varying: Leaves) -> Tree:
    points_first = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), varying)
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), lax.map(function, points_first))
