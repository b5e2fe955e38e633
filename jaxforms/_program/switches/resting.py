"""The surfaces on which an equation has a branch for resting, as static friction is.

Where v > 0 and v < 0 each choose a branch, what is left applies only at v = 0. If that is a mere
gap between two inequalities, the solution must pass through it. If it was meant, it has a switch of
its own by which the body breaks away, and that switch is *dormant*: it never matters elsewhere.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from jaxforms._base.capacity import MOST_TRIED_ENTRIES
from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.types import Flag, Integer, Tree
from jaxforms._program.capture import Captured
from jaxforms._program.switches.samples import SIZES, with_generic_numbers
from jaxforms._program.tracers import outside_traces

_CHOICES = 128  # of all modes at random, which meet any five conditions together
_PARALLEL_EPSILONS = 100
_SEED = 2000


def with_own_branch(equation: Captured, surfaces: Captured, shapes: tuple[Any, ...]) -> list[int]:
    """The entries on whose surface a dormant switch wakes.

    Both functions take arguments of these `shapes`: t, the states, the args and both modes.
    """
    *at, numbers, timed, sides = shapes
    if not 1 < timed.size + sides.size <= MOST_TRIED_ENTRIES:
        return []
    points = [
        np.stack(
            [
                size * abs(generic_numbers(x.shape, _SEED + 2 * k + i))
                for k, size in enumerate(SIZES)
            ]
        )
        for i, x in enumerate(at)
    ]
    signs = [
        np.sign(generic_numbers((_CHOICES, x.size), _SEED - 1 - k))
        for k, x in enumerate((timed, sides))
    ]
    with outside_traces():
        given = with_generic_numbers(np.abs, (equation, surfaces), numbers)
        return np.flatnonzero(_wakes_dormant(*given, points, *signs)).tolist()


@jax.jit
def _wakes_dormant(
    equation: Captured,
    surfaces: Captured,
    args: Tree,
    points: list[Array],
    timed: Float[Array, "choices modes"],
    sides: Float[Array, "choices entries"],
) -> Bool[Array, "entries"]:
    unheld = timed[0] * jnp.nan, sides[0] * jnp.nan
    leader, orientation = _spellings(jax.vmap(lambda at: surfaces(*at, args, *unheld).x)(points))
    signs, count = jnp.hstack([timed, sides]), timed.shape[1]

    @jax.vmap
    def values(signs: Array) -> Array:
        modes = signs[:count], orientation * signs[count:][leader]
        return equation(*(x[0] for x in points), args, *modes)

    def matters(flipped: Bool[Array, "columns"], signs: Array) -> Flag:
        return jnp.any(values(jnp.where(flipped, -signs, signs)) != values(signs))

    columns = jnp.arange(signs.shape[1])
    is_dormant = ~lax.map(lambda k: matters(columns == k, signs), columns)

    def wakes(k: Integer) -> Flag:
        on_surface = signs.at[:, k].set(0)
        return matters(is_dormant, on_surface) & ~jnp.isnan(values(on_surface)).any()

    return lax.map(wakes, count + leader)


def _spellings(
    x: Float[Array, "points entries"],
) -> tuple[Int[Array, "entries"], Float[Array, "entries"]]:
    """For each entry, the first one that spells the same surface, and the way in which it faces."""
    unit, orientation = x / x[0], jnp.where(x[0] < 0, -1, 1)
    gaps = jnp.abs(unit[:, :, None] - unit[:, None])
    is_same = jnp.all(gaps <= _PARALLEL_EPSILONS * epsilon() * jnp.abs(unit[:, None]), 0)
    return jnp.argmax(is_same | jnp.eye(len(is_same), dtype=bool), 1), orientation.astype(x.dtype)
