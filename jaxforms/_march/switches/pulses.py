"""Keeping a subdomain short enough for its points to see a smooth pulse.

Far from a pulse nothing in the equation's values tells of it. But the argument of its exp, tanh or
sigmoid is wide, and can be bounded. On one subdomain it may change only so much within the zone
where the function is not flat.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.types import Flag, Scalar
from jaxforms._march.stops import Stops
from jaxforms._problem.system import System
from jaxforms._program.timeline.intervals import bounds, with_slope

_ZONE = 36  # exp(-36) is the spacing of floats at 1
_MOST_CHANGE = 18  # a pulse then fills at least an eighteenth of the subdomain
_LEAST_TICKS = 100  # a narrower pulse is lost in the rounding of t


def resolving_length(system: System, stops: Stops, start: Scalar, length: Scalar) -> Scalar:
    """`length`, halved until a subdomain from `start` cannot hide a pulse."""

    def arguments(elapsed: Scalar) -> tuple[Array, Array]:
        assert system.schedule.pulses is not None
        t = stops.origin + stops.direction * elapsed
        x, slope = with_slope(system.schedule.pulses, t, system.args, system.held_modes)
        return x, stops.direction * slope

    at_start, _ = arguments(start)

    def may_hide(length: Scalar) -> Flag:
        x, rate = bounds(arguments, start, start + length)
        # Where terms cancel, as in t^2 - 2 c t + c^2, the bounds from the rate are the closer ones.
        low = jnp.fmax(x.low, at_start + length * jnp.minimum(rate.low, 0))
        high = jnp.fmin(x.high, at_start + length * jnp.maximum(rate.high, 0))
        change = jnp.clip(high, -_ZONE, _ZONE) - jnp.clip(low, -_ZONE, _ZONE)
        return jnp.any(change > _MOST_CHANGE) & (length > _LEAST_TICKS * stops.tick(start))

    return lax.while_loop(may_hide, lambda length: length / 2, length)
