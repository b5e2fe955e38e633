"""Filippov's motion along a surface x(t, u) = 0 at which the equations of both sides point.

It is the mean of the two sides, with the *share* of the far one that keeps x at zero:

    G = (1 - share) G_near + share G_far = 0,    dx/dt = 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.precision import epsilon
from jaxforms._base.types import Flag, Integer

NEAR, FAR = 0, 1
NOT_SLIDING = -1
_NO_SHARE = 2.0  # outside of [0, 1], for sides that do not differ
_CANCELLED_ULPS = 4

BothSides = Float[Array, "2 entries"]
States = Float[Array, "states *points"]
PerPoint = Float[Array, "*points"]
Rate = Callable[[States], PerPoint]  # dx/dt for a slope u'


class Sides(NamedTuple):
    """The modes of the surfaces. The two sides are the same unless the solution slides."""

    modes: BothSides
    entry: Integer  # the surface along which it slides, or NOT_SLIDING
    # A branch such as sqrt(x) has no value past its surface. Training then holds no mode.
    is_loose: Flag

    @property
    def is_sliding(self) -> Flag:
        return self.entry != NOT_SLIDING


class Mean(NamedTuple):
    value: States
    share: PerPoint


def mean_slope(near: States, far: States, rate: Rate) -> Mean:
    """For an explicit equation, from the slopes of the two sides."""
    a, b = rate(near), rate(far)
    share = jnp.where(a != b, a / jnp.where(a != b, a - b, 1), _NO_SHARE)
    f = near + share * (far - near)
    # What is left of a slope that should vanish would be all of a state that rests at zero.
    is_cancelled = jnp.abs(f) <= _CANCELLED_ULPS * epsilon() * (jnp.abs(near) + jnp.abs(far))
    return Mean(value=f - lax.stop_gradient(jnp.where(is_cancelled, f, 0)), share=share)


def mean_residual(near: States, far: States, rate: PerPoint) -> Mean:
    """For an implicit one. The share cancels G along far - near, and dx/dt takes that place."""
    square = ((far - near) ** 2).sum(0)
    size = jnp.sqrt(jnp.where(square > 0, square, 1))
    unit = (far - near) / size
    along = (unit * near).sum(0)
    share = jnp.where(square > 0, -along / size, _NO_SHARE)
    return Mean(value=(near - along * unit) + rate * unit, share=share)
