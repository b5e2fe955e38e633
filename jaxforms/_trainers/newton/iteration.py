"""A fixed-point iteration that knows when it has converged, and when it never will."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from jaxforms._base.types import AtPoints, Flag, Integer, Scalar, Vector
from jaxforms._program.kernels import short_sum

# With a contraction q, the corrections still to come add up to about 2 q times the last one. One
# ratio of two corrections is a rough guide to q, so no less than this share is assumed.
_LEAST_REMAINDER = 0.1


class Limits(NamedTuple):
    most: int
    grace: int  # the iterations after which it must be contracting


class Iterate(NamedTuple):
    K: AtPoints  # the unknowns
    U: AtPoints  # what they stand for, in which changes are measured
    R: AtPoints  # the residual before the last correction


class Iteration(NamedTuple):
    at: Iterate
    change: Scalar  # of U in the last correction, in units of what is negligible
    contraction: Scalar  # that change over the one before
    count: Integer

    @property
    def converged(self) -> Flag:
        """Whether the corrections still to come are negligible."""
        return self.change * jnp.clip(2 * self.contraction, _LEAST_REMAINDER, 1) <= 1


def iterate(
    step: Callable[[Iterate], Iterate],
    first: Iterate,
    negligible: Callable[[AtPoints], Vector],
    limits: Limits,
) -> Iteration:
    """Repeat `step` until the changes of U are `negligible(U)`, or there is no hope of that."""

    def proceed(it: Iteration) -> Flag:
        hopeful = (it.count < limits.grace) | (it.contraction < 1)
        return ~it.converged & (it.count < limits.most) & hopeful & jnp.isfinite(it.change)

    def improve(it: Iteration) -> Iteration:
        new = step(it.at)
        points = new.U.shape[1]
        change = jnp.sum(short_sum(jnp.abs(new.U - it.at.U), 1) / (points * negligible(new.U)))
        contraction = jnp.where(it.count == 0, 1, change / it.change)
        return Iteration(at=new, change=change, contraction=contraction, count=it.count + 1)

    one = jnp.ones((), first.K.dtype)
    unconverged = Iteration(at=first, change=2 * one, contraction=one, count=jnp.int32(0))
    return lax.while_loop(proceed, improve, unconverged)
