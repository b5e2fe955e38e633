"""The operations that are not smooth, each as a choice among smooth branches.

A *site* is one such operation. Its *mode* is the number of the branch, and holds for as long as
the site's argument x stays between two bounds. With the mode held fixed, the result is smooth.
A mode of NaN holds nothing. Where the mode is a sign, 0 stands for an x that rests on its bound.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._program import names
from jaxforms._program.steps import Step, bind_plainly

PerEntry = Float[Array, "*entries"]


class Reading(NamedTuple):
    """What each entry of a site shows at one time, with its mode held."""

    x: PerEntry
    size: PerEntry  # of the terms of x, from which its rounding follows
    lower: PerEntry  # the bounds of x within which the mode holds
    upper: PerEntry
    below: PerEntry  # the modes beyond those bounds; NaN if none is held
    above: PerEntry
    natural: PerEntry  # the mode that the operation itself would choose
    is_sign: PerEntry  # 1 if the mode is the sign of x; else 0


# site(step, operands, modes) returns the result in those modes, and the reading.
Site = Callable[[Step, Sequence[Array], Array], tuple[Array, Reading]]


def _by_sign(
    branch: Callable[..., Array], step: Step, operands: Sequence[Array], held: Array
) -> tuple[Array, Reading]:
    """The mode is the sign of a - b, or of a alone. The result is `branch(mode, *operands)`."""
    a, b = jnp.broadcast_arrays(*(*operands, 0.0)[:2])
    x = (a - b).astype(real_dtype())
    return branch(held, *operands), Reading(
        x=x,
        size=jnp.abs(a) + jnp.abs(b),
        lower=jnp.where(held < 0, -jnp.inf, 0),
        upper=jnp.where(held > 0, jnp.inf, 0),
        below=0 * held - 1,
        above=0 * held + 1,
        natural=jnp.sign(x),
        is_sign=jnp.ones_like(x),
    )


def _sign_bit(step: Step, operands: Sequence[Array], held: Array) -> tuple[Array, Reading]:
    """The bits of a float, from which `signbit` and `copysign` take the first."""

    def bits(sign: Array, a: Array) -> Array:
        return bind_plainly(step, [jnp.where(sign < 0, -jnp.abs(a), jnp.abs(a))])

    return _by_sign(bits, step, operands, held)


def _angle(step: Step, operands: Sequence[Array], held: Array) -> tuple[Array, Reading]:
    """arctan2(y, x), continued past its cut from the side whose sign y has."""
    angle = bind_plainly(step, operands)

    def continued(sign: Array, y: Array) -> Array:
        return angle + jnp.where(sign * angle < -np.pi / 2, 2 * np.pi * sign, 0)

    return _by_sign(continued, step, [jnp.broadcast_to(operands[0], angle.shape)], held)


def _counting(x: Array, held: Array, natural: Array, lower: Array, upper: Array) -> Reading:
    """The reading of a site whose modes are the whole numbers."""
    return Reading(
        x=x,
        size=jnp.abs(x),
        lower=lower,
        upper=upper,
        below=held - 1,
        above=held + 1,
        natural=natural.astype(x.dtype),
        is_sign=jnp.zeros_like(x),
    )


def _rounded(
    less: float, step: Step, operands: Sequence[Array], held: Array
) -> tuple[Array, Reading]:
    """The result is the mode m, for x from m - `less` to m - `less` + 1."""
    (x,), natural = operands, bind_plainly(step, operands)
    return held, _counting(x, held, natural, lower=held - less, upper=held - less + 1)


def _towards_zero(x: Array, held: Array, natural: Array) -> Reading:
    return _counting(x, held, natural, lower=held - (held <= 0), upper=held + (held >= 0))


def _to_integer(step: Step, operands: Sequence[Array], held: Array) -> tuple[Array, Reading]:
    (x,) = operands
    return bind_plainly(step, [jnp.nan_to_num(held)]), _towards_zero(x, held, jnp.trunc(x))


def _remainder(step: Step, operands: Sequence[Array], held: Array) -> tuple[Array, Reading]:
    """a - m b, where the mode m is the quotient."""
    a, b = jnp.broadcast_arrays(*operands)
    natural, quotient = jnp.round((a - lax.rem(a, b)) / b), jnp.nan_to_num(held)
    return a - jnp.where(quotient == 0, 0, quotient * b), _towards_zero(a / b, held, natural)


def _lookup(step: Step, operands: Sequence[Array], held: Array) -> tuple[Array, Reading]:
    """The mode is the number of entries of a sorted table that lie below x."""
    (table, x), (natural,) = map(jnp.asarray, operands), bind_plainly(step, operands)
    index = jnp.nan_to_num(held).astype(natural.dtype)

    def entry(i: Array) -> Array:
        return table[jnp.clip(i, 0, len(table) - 1)]

    lower = jnp.where(index > 0, entry(index - 1), -jnp.inf)
    upper = jnp.where(index < len(table), entry(index), jnp.inf)
    return index, _counting(x, held, natural, lower, upper)


def _comparison(relation: Callable[[Array, int], Array]) -> Site:
    return partial(_by_sign, lambda sign, a, b: relation(sign, 0))


_SITES: dict[str, Site] = {
    "lt": _comparison(operator.lt),
    "le": _comparison(operator.le),
    "gt": _comparison(operator.gt),
    "ge": _comparison(operator.ge),
    "sign": partial(_by_sign, lambda sign, a: sign.astype(a.dtype)),
    "abs": partial(_by_sign, lambda sign, a: jnp.where(sign < 0, -a, a)),
    "max": partial(_by_sign, lambda sign, a, b: jnp.where(sign > 0, a, b)),
    "min": partial(_by_sign, lambda sign, a, b: jnp.where(sign < 0, a, b)),
    "floor": partial(_rounded, 0.0),
    "round": partial(_rounded, 0.5),
    "ceil": partial(_rounded, 1.0),
    names.REMAINDER: _remainder,
    names.ANGLE: _angle,
}
EQUALITY_SITES = {"eq": _comparison(operator.eq), "ne": _comparison(operator.ne)}
# Those whose modes are the whole numbers, so that one entry may switch any number of times.
COUNTING = frozenset({"floor", "round", "ceil", names.REMAINDER, names.CAST, names.HI_PRIMITIVE})
# The operations whose result jumps, whatever their types.
JUMPS = frozenset({*_SITES, names.BITS, *names.PLACES_OF_EXTREMES}) - names.KINKS


def site_of(step: Step, operands: Sequence[Array], moves: Sequence[bool]) -> Site | None:
    """How to hold this step, of whose operands some move; None if it is no site."""
    dtypes = {jax.typeof(x).dtype for x in operands}
    if dtypes != {real_dtype()}:
        is_float = all(jnp.issubdtype(dtype, jnp.floating) for dtype in dtypes)
        return _SITES[step.name] if is_float and step.name in names.COMPARISONS else None
    if step.name in (names.CAST, names.BITS):
        dtype = np.dtype(step.params[names.CAST_DTYPE])
        if step.name == names.BITS:
            return _sign_bit if dtype.itemsize == real_dtype().itemsize else None
        return _to_integer if dtype.kind in "iu" else None
    if step.name == names.HI_PRIMITIVE:
        is_lookup = type(step.params[names.HI_OPERATION]).__name__ == names.LOOKUP
        return _lookup if is_lookup and not moves[0] and jnp.ndim(operands[0]) == 1 else None
    return _SITES.get(step.name)
