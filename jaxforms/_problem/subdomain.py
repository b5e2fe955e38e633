"""One piece of the span, and the clock by which its times are read."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.types import Scalar, Vector

Times = Float[Array, "*times"]


class Clock(NamedTuple):
    """True time from *elapsed* time, which runs up from 0 so that the origin costs no digits."""

    origin: Scalar
    direction: Scalar  # 1, or -1 on a backward span
    earliest: Scalar  # these two lie just inside the stops on either side
    latest: Scalar

    def time(self, elapsed: Times) -> Times:
        return self.origin + self.direction * elapsed

    def inside(self, elapsed: Times) -> Times:
        """`time`, kept strictly between the breakpoints, so `<` and `<=` in f give the same.

        Only the value is moved. The derivative stays that of `time`.
        """
        t = self.time(elapsed)
        clipped = jnp.clip(t, self.earliest, self.latest)
        return lax.stop_gradient(clipped) + (t - lax.stop_gradient(t))


class Subdomain(NamedTuple):
    clock: Clock
    start: Scalar  # in elapsed time
    length: Scalar
    u0: Vector

    @property
    def t0(self) -> Scalar:
        return self.clock.time(self.start)

    @property
    def h(self) -> Scalar:
        """The length, with the sign of the direction of time."""
        return self.clock.direction * self.length

    def times(self, s: Times) -> Times:
        """The times at which the equation is evaluated, for fractions `s` of the subdomain."""
        return self.clock.inside(self.start + s * self.length)
