"""Keeping a subdomain short enough for its points to see a smooth pulse in time."""

import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.types import Flag, Scalar
from jaxforms._march.bumps import NARROWEST_TICKS, changes_too_much
from jaxforms._march.stops import Stops
from jaxforms._problem.system import System
from jaxforms._program.switches.intervals import bounds, with_slope


def resolving_length(system: System, stops: Stops, start: Scalar, length: Scalar) -> Scalar:
    """`length`, halved until a subdomain from `start` cannot hide a pulse."""

    def arguments(elapsed: Scalar) -> tuple[Array, Array]:
        assert system.switches.timed_pulses is not None
        t = stops.origin + stops.direction * elapsed
        x, slope = with_slope(system.switches.timed_pulses, t, system.args, system.held_modes)
        return x, stops.direction * slope

    at_start, _ = arguments(start)

    def may_hide(length: Scalar) -> Flag:
        x, rate = bounds(arguments, start, start + length)
        # Where terms cancel, as in t^2 - 2 c t + c^2, the bounds from the rate are the closer ones.
        low = jnp.fmax(x.low, at_start + length * jnp.minimum(rate.low, 0))
        high = jnp.fmin(x.high, at_start + length * jnp.maximum(rate.high, 0))
        return changes_too_much(low, high) & (length > NARROWEST_TICKS * stops.tick(start))

    return lax.while_loop(may_hide, lambda length: length / 2, length)
