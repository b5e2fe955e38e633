"""One piece of the span, as a trainer gets it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Clock(NamedTuple):
    """True time from elapsed time. The march counts from 0, so that the origin costs no digits."""

    origin: Array
    direction: Array  # 1 or -1
    earliest: Array
    latest: Array

    def time(self, elapsed: Array) -> Array:
        return self.origin + self.direction * elapsed

    def inside(self, elapsed: Array) -> Array:
        """`time`, kept strictly between the breakpoints, so `<` and `<=` in f give the same."""
        t = self.time(elapsed)
        return lax.stop_gradient(jnp.clip(t, self.earliest, self.latest)) + (
            t - lax.stop_gradient(t)
        )


class Subdomain(NamedTuple):
    clock: Clock
    start: Array  # elapsed
    length: Array
    u0: Array
    du0: Array
    fresh: Array  # nothing before the start says anything about what follows it
    peak: Array  # the largest |u| so far
    invariants: Array  # the values to hold
    span: Array  # the length of the whole span

    @property
    def t0(self) -> Array:
        return self.clock.time(self.start)

    @property
    def h(self) -> Array:
        return self.clock.direction * self.length

    def times(self, s: Array) -> Array:
        """The times at which the equation is evaluated, for fractions `s`."""
        return self.clock.inside(self.start + s * self.length)
