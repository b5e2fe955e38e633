"""Finding the next time at which a guard reaches zero.

A guard of value g, whose rate is at least -r over the times ahead, cannot reach zero before g / r.
The search steps that far, so it passes no switch, however short the pulse. If the guard is linear
in t, one step reaches its root. Otherwise this is Newton's method from the safe side.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool

from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.phases.guards import NO_GUARD, Guards, least_guards, read_guards
from jaxforms._march.stops import Stops
from jaxforms._problem.system import System

_MOST_STEPS = 2000  # after these the phase ends without a switch, which keeps a chunk short
_FAR_ROUNDINGS = 8  # a guard that is so far below zero is not on its way back from rounding
_WIDTH_FACTOR = 8  # by which the range of the bounds grows or shrinks in one step


class Switch(NamedTuple):
    elapsed: Scalar  # infinite if there is none in the span
    guard: Integer


class _Search(NamedTuple):
    at: Switch  # no guard reaches zero before this time
    width: Scalar  # of the times ahead over which the rates are bounded next
    steps: Integer


def next_switch(system: System, stops: Stops, start: Scalar) -> Switch:
    """The first switch from `start` on, for the modes that the `system` holds."""

    def proceed(now: _Search) -> Flag:
        return (
            (now.at.guard == NO_GUARD) & (now.at.elapsed < stops.span) & (now.steps < _MOST_STEPS)
        )

    first = _Search(at=Switch(start, jnp.int32(NO_GUARD)), width=stops.span, steps=jnp.int32(0))
    elapsed, guard = lax.while_loop(proceed, partial(_step, system, stops, start), first).at
    return Switch(elapsed=jnp.where(elapsed < stops.span, elapsed, jnp.inf), guard=guard)


def _step(system: System, stops: Stops, start: Scalar, old: _Search) -> _Search:
    elapsed = old.at.elapsed
    guards, width = (
        read_guards(system, stops, elapsed),
        jnp.minimum(old.width, stops.span - elapsed),
    )
    is_held = jnp.tile(~jnp.isnan(system.held_modes), 2)
    is_due = is_held & _is_due(guards)

    least, least_rate = least_guards(system, stops, guards.reading, elapsed, elapsed + width)
    safe = jnp.nan_to_num(guards.value / -least_rate, nan=0)
    # A guard that rests at zero has no room at all. It is given as much as it has already rested.
    rests = (jnp.abs(guards.value) <= guards.rounding) & (
        jnp.abs(guards.rate * width) <= guards.rounding
    )
    safe = jnp.where(rests, jnp.maximum(safe, elapsed - start), safe)
    safe = jnp.where(~is_held | (least > 0) | (least_rate >= 0), jnp.inf, safe)

    step = jnp.maximum(jnp.minimum(safe.min(), width), stops.tick(elapsed))
    narrower = jnp.maximum(2 * step, width / _WIDTH_FACTOR)
    guard = jnp.where(is_due.any(), jnp.argmax(is_due), NO_GUARD).astype(jnp.int32)
    return _Search(
        at=Switch(elapsed=jnp.where(is_due.any(), elapsed, elapsed + step), guard=guard),
        width=jnp.where(step >= width, _WIDTH_FACTOR * step, narrower),
        steps=old.steps + 1,
    )


def _is_due(guards: Guards) -> Bool[Array, "2*modes"]:
    """It is falling through zero, or has got past it through a pole, or has become NaN."""
    falls = (guards.rate < 0) & (guards.value <= guards.rounding)
    is_past = ~(guards.value >= -guards.rounding) & ~(guards.rate > 0)
    return falls | is_past | (guards.value < -_FAR_ROUNDINGS * guards.rounding)
