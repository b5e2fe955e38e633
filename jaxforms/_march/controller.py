"""Choosing the length of the next subdomain."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import epsilon, tiny
from jaxforms._base.types import Flag, Integer, Scalar, Vector
from jaxforms._problem.tolerance import Tolerance
from jaxforms._trainers.base import Verdict

_SAFETY = 0.85  # the share of the predicted length that is tried, so that few trials fail
_LEAST_FACTOR, _MOST_FACTOR = 0.1, 8.0  # the error is not predicted well over a wider range
_LEAST_ERROR = 1e-12  # in tolerances; an error of zero would ask for infinite growth
_LEAST_TREND_ERROR = 0.01  # a smaller one is chance, and says nothing about the trend
_SHORTEST_ULPS = 4
_STRETCH = 1.05  # by which a subdomain may be longer, if it then reaches the stop
_CUT_SHORT = 0.5  # of the proposed length; a stop that comes earlier says nothing about the error

# The first subdomain is the time for a change by half, within these bounds.
_FIRST_CHANGE = 0.5
_FIRST_LEAST_OF_SPAN, _FIRST_MOST_OF_SPAN = 1e-12, 0.05
_FIRST_LEAST_OF_EARLIER, _FIRST_LEAST_OF_SHORTEST = 1e-2, 100


class Control(NamedTuple):
    length: Scalar  # proposed for the next trial; infinite before the first restart
    last_length: Scalar  # of the last accepted subdomain; 0 if there is none
    last_factor: Scalar  # the growth that its error asked for
    failures: Integer  # in a row
    openings: Float[Array, "2"]  # what the first subdomain could have been after the last restarts

    @classmethod
    def starting_with(cls, length: Scalar) -> Control:
        zero = jnp.zeros_like(length)
        return cls(
            length=length,
            last_length=zero,
            last_factor=zero,
            failures=jnp.int32(0),
            openings=jnp.stack([zero, zero]),
        )

    def at_most(self, longest: Scalar) -> Control:
        length, openings = jnp.minimum(self.length, longest), jnp.minimum(self.openings, longest)
        return self._replace(length=length, openings=openings)


def shortest(elapsed: Scalar) -> Scalar:
    """The shortest subdomain that time can resolve."""
    return _SHORTEST_ULPS * epsilon() * elapsed + tiny()


def first_length(
    u: Vector,
    du: Vector,
    tolerance: Tolerance,
    span: Scalar,
    elapsed: Scalar,
    old: Control,
    may_slide: bool,
) -> Scalar:
    """The time in which the fastest component changes by half its size, in any units.

    Restarts tend to be alike or to alternate, so later ones take what the last but one could
    have had. Sliding adds a third kind, and there the lesser of the last two is safer.
    """
    earlier = old.length
    size = jnp.abs(u) + tolerance.atol / tolerance.rtol
    time = jnp.min(jnp.where((size > 0) & (du != 0), size / jnp.abs(du), jnp.inf))
    # A component that merely passes near zero, as after an event, says nothing.
    least = jnp.where(
        jnp.isfinite(earlier), _FIRST_LEAST_OF_EARLIER * earlier, _FIRST_LEAST_OF_SPAN * span
    )
    most = jnp.minimum(earlier, _FIRST_MOST_OF_SPAN * span)
    length = jnp.minimum(jnp.maximum(_FIRST_CHANGE * time, least), most)
    opening = old.openings.min() if may_slide else old.openings[1]
    known = jnp.minimum(jnp.maximum(opening, least), _FIRST_MOST_OF_SPAN * span)
    length = jnp.where(old.openings.min() > 0, known, length)
    return jnp.maximum(length, _FIRST_LEAST_OF_SHORTEST * shortest(elapsed))


def fit_length(proposed: Scalar, remaining: Scalar, max_length: Scalar) -> tuple[Scalar, Flag]:
    """The length to try, and whether it reaches the stop. It leaves no sliver before one."""
    length = jnp.minimum(proposed, max_length)
    aimed = remaining <= jnp.minimum(_STRETCH * length, max_length)
    return jnp.where(aimed, remaining, jnp.minimum(length, remaining / 2)), aimed


def adapt(old: Control, length: Scalar, verdict: Verdict, accepted: Flag, fresh: Flag) -> Control:
    """Gustafsson's controller: h error^(-1/order), and less if the errors are on the rise."""
    asked = jnp.maximum(verdict.error, _LEAST_ERROR) ** (-1 / verdict.error_order)
    trend = length / old.last_length * asked / old.last_factor
    factor = _SAFETY * asked * jnp.where(accepted & (old.last_length > 0), jnp.minimum(trend, 1), 1)
    factor = jnp.where(
        verdict.converged, jnp.minimum(factor, verdict.growth), verdict.growth / (1 + old.failures)
    )
    most = jnp.where(accepted, jnp.where(old.failures > 0, 1, _MOST_FACTOR), _SAFETY)
    proposed = length * jnp.clip(jnp.nan_to_num(factor), _LEAST_FACTOR, most)

    # A subdomain that a stop cut short is no reason to stay short.
    was_cut = accepted & (length < _CUT_SHORT * old.length)
    most_remembered = _LEAST_TREND_ERROR ** (-1 / verdict.error_order)
    return Control(
        length=jnp.where(was_cut & (factor > 1), jnp.maximum(proposed, old.length), proposed),
        last_length=jnp.where(accepted, jnp.where(was_cut, 0, length), old.last_length),
        last_factor=jnp.where(accepted, jnp.minimum(asked, most_remembered), old.last_factor),
        failures=jnp.where(accepted, 0, old.failures + 1),
        openings=jnp.where(fresh & accepted, jnp.stack([proposed, old.openings[0]]), old.openings),
    )
