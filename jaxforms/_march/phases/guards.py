"""The *guards* of a phase: for each mode x - lower and upper - x, which stay positive within it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import epsilon
from jaxforms._base.roots import moving_root
from jaxforms._base.types import Integer, Scalar
from jaxforms._march.stops import Stops
from jaxforms._problem.system import System
from jaxforms._program.switches.intervals import bounds, with_slope
from jaxforms._program.switches.sites import Reading

NO_GUARD = -1

PerGuard = Float[Array, "2*modes"]  # all lower bounds, then all upper ones


class Guards(NamedTuple):
    reading: Reading
    value: PerGuard
    rate: PerGuard  # in elapsed time
    rounding: PerGuard  # within which a value cannot be told from zero


def read_guards(system: System, stops: Stops, elapsed: Scalar) -> Guards:
    reading, slope = _read(system, stops.origin + stops.direction * elapsed)
    rate = stops.direction * slope
    blur = jnp.nan_to_num(epsilon() * reading.size + jnp.abs(rate) * stops.tick(elapsed), posinf=0)
    return Guards(
        reading=reading,
        value=_values(reading, reading.x, reading.x),
        rate=jnp.concatenate([rate, -rate]),
        rounding=jnp.tile(blur, 2),
    )


def least_guards(
    system: System, stops: Stops, reading: Reading, first: Scalar, last: Scalar
) -> tuple[PerGuard, PerGuard]:
    """Lower bounds of the values and of the rates, between two elapsed times."""

    def x_and_rate(elapsed: Scalar) -> tuple[Array, Array]:
        reading, slope = _read(system, stops.origin + stops.direction * elapsed)
        return reading.x, stops.direction * slope

    x, rate = bounds(x_and_rate, first, last)
    return _values(reading, x.low, x.high), jnp.concatenate([rate.low, -rate.high])


def as_root(system: System, stops: Stops, guard: Integer, elapsed: Scalar) -> Scalar:
    """The time of a switch as the root of its `guard`, so that it moves with the inputs."""

    def value_and_rate(elapsed: Scalar) -> tuple[Scalar, Scalar]:
        guards = read_guards(system, stops, elapsed)
        return guards.value[guard], guards.rate[guard]

    return moving_root(value_and_rate, elapsed, guard != NO_GUARD)


def _read(system: System, t: Scalar) -> tuple[Reading, Array]:
    assert system.switches.timed_sites is not None
    reading, slopes = with_slope(system.switches.timed_sites, t, system.args, system.held_modes)
    return reading, slopes.x


def _values(reading: Reading, least: Array, most: Array) -> PerGuard:
    """A bound at infinity is never passed, even by an x that is infinite too."""
    above_lower = jnp.where(reading.lower == -jnp.inf, jnp.inf, least - reading.lower)
    below_upper = jnp.where(reading.upper == jnp.inf, jnp.inf, reading.upper - most)
    return jnp.concatenate([above_lower, below_upper])
