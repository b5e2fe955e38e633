"""Bounds on a smooth function of the time, and on its slope, over a whole range of times.

This is interval arithmetic without directed rounding. Samples can miss a narrow feature, and
bounds cannot. They are too wide by an amount that shrinks with the range.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxforms._base.types import Scalar, Tree
from jaxforms._program import names
from jaxforms._program.capture import Captured, trace
from jaxforms._program.steps import Step, bind_plainly


@dataclass(frozen=True, eq=False)
class Range:
    low: Array
    high: Array


def with_slope(function: Captured, t: Scalar, *given: Tree) -> tuple[Tree, Tree]:
    """`function(t, *given)`, and how fast it changes."""
    return jax.jvp(lambda t: function(t, *given), (t,), (jnp.ones_like(t),))


def bounds(function: Callable[[Scalar], Tree], first: Scalar, last: Scalar) -> Tree:
    """A `Range` for each array of `function(t)`, for t between these two times."""
    times = Range(jnp.minimum(first, last), jnp.maximum(first, last))
    return jax.tree.map(_as_range, trace(function, first).pruned()(times, bind=_bind_on_ranges))


def _as_range(x: Range | Array) -> Range:
    return x if isinstance(x, Range) else Range(x, x)


def _bind_on_ranges(step: Step, operands: list[Range | Array]) -> Any:
    if not any(isinstance(x, Range) for x in operands):
        return bind_plainly(step, operands)
    return _RULES.get(step.name, _monotone)(step, *operands)


def _hull(*values: Array) -> Any:
    if not jnp.issubdtype(values[0].dtype, jnp.floating):
        return values[0]  # Flags and integers come from modes, which are held.
    return Range(reduce(jnp.minimum, values), reduce(jnp.maximum, values))


def _ends(x: Range | Array) -> Sequence[Array]:
    return (x.low, x.high) if isinstance(x, Range) else (x,)


def _monotone(step: Step, *operands: Range | Array) -> Any:
    """For an operation that rises with all its operands, or falls with all."""
    ends = (bind_plainly(step, [_ends(x)[end] for x in operands]) for end in (0, -1))
    return jax.tree.map(_hull, *ends)


def _at_corners(step: Step, a: Range | Array, b: Range | Array) -> Range:
    """For an operation that is monotone in each of two operands while the other is fixed."""
    return _hull(*(bind_plainly(step, [x, y]) for x in _ends(a) for y in _ends(b)))


def _holds_zero(x: Range | Array) -> Array:
    return (_as_range(x).low <= 0) & (_as_range(x).high >= 0)


def _unbounded_if(has_pole: Array, x: Range) -> Range:
    return Range(jnp.where(has_pole, -jnp.inf, x.low), jnp.where(has_pole, jnp.inf, x.high))


def _equality(join: Callable[..., Array], step: Step, *operands: Range | Array) -> Array:
    """Two smooth functions are equal throughout, or only for an instant that does not count."""
    return join(*(bind_plainly(step, [_ends(x)[end] for x in operands]) for end in (0, -1)))


def _quotient(step: Step, a: Range | Array, b: Range | Array) -> Range:
    return _unbounded_if(_holds_zero(b), _at_corners(step, a, b))


def _turning_at_zero(step: Step, x: Range, *fixed: Array) -> Range:
    """For a function that is monotone on either side of zero, where it may have a pole."""
    nearest = jnp.clip(0, x.low, x.high)
    values = [bind_plainly(step, [at, *fixed]) for at in (x.low, nearest, x.high)]
    return _unbounded_if(_holds_zero(x) & jnp.isinf(values[1]), _hull(*values))


def _power(step: Step, base: Range | Array, exponent: Range | Array) -> Range:
    if isinstance(exponent, Range):
        return _at_corners(step, base, exponent)
    return _turning_at_zero(step, _as_range(base), exponent)


def _reaches(x: Range, phase: float, period: float) -> Array:
    return jnp.floor((x.high - phase) / period) >= jnp.ceil((x.low - phase) / period)


def _wave(crest: float, step: Step, x: Range) -> Range:
    ends = _monotone(step, x)
    return Range(
        jnp.where(_reaches(x, crest + np.pi, 2 * np.pi), -1, ends.low),
        jnp.where(_reaches(x, crest, 2 * np.pi), 1, ends.high),
    )


def _tangent(step: Step, x: Range) -> Range:
    return _unbounded_if(_reaches(x, np.pi / 2, np.pi), _monotone(step, x))


def _product_of_arrays(step: Step, a: Range | Array, b: Range | Array) -> Range:
    """From the middles and the radii of both factors."""
    (a, da), (b, db) = (
        ((x.low + x.high) / 2, (x.high - x.low) / 2) for x in map(_as_range, (a, b))
    )
    times = lambda *factors: bind_plainly(step, factors)
    middle, radius = times(a, b), times(abs(a) + da, db) + times(da, abs(b))
    return Range(middle - radius, middle + radius)


_RULES: dict[str, Callable[..., Any]] = {
    "eq": partial(_equality, jnp.logical_and),
    "ne": partial(_equality, jnp.logical_or),
    "sub": _at_corners,
    "mul": _at_corners,
    "div": _quotient,
    names.POWER: _power,
    names.PRODUCT: _product_of_arrays,
    "integer_pow": _turning_at_zero,
    "square": _turning_at_zero,
    "one_minus_square": _turning_at_zero,
    "cosh": _turning_at_zero,
    "sin": partial(_wave, np.pi / 2),
    "cos": partial(_wave, 0.0),
    "tan": _tangent,
}
# The operations whose values and slopes can be bounded.
BOUNDED = frozenset({*_RULES, *names.LINEAR, *names.MONOTONE})
