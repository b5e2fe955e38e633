"""Consistent starting values of an implicit problem, by a damped Newton iteration.

With Q the projector onto the algebraic part and P = I - Q, the unknowns are Q u and P u'.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxforms._base.precision import epsilon
from jaxforms._base.status import RUNNING, Status, first_status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Matrix, Scalar, Vector
from jaxforms._march.algebraic import (
    algebraic_part,
    beside,
    index_of,
    reciprocal,
    slope_beside,
    start_inverse,
)
from jaxforms._problem.system import System
from jaxforms._program.rounding import rounding_noise

# A step, relative to the values, is measured in epsilons. Under the first it is not made, under
# the second it need not shrink, and under the third the search has converged.
_NULL_STEP, _ROUNDING_STEP, _CONVERGED_STEP = 4, 10, 1e3
_MOST_STEPS = 300
_RESTART_STEPS = 100  # that a new guess counts as, so that only a few are tried
_BACKTRACK, _LEAST_DAMPING = 4, 1e-12
_GUESS_SEED, _GUESS_SHARE = 3, 0.1
_NEARBY_SEED, _NEARBY_SHARE, _NEARBY_TIME = 2, 1e-3, 1e-6  # shares of u, and of the span


class Point(NamedTuple):
    u: Vector
    du: Vector


class _Search(NamedTuple):
    at: Point
    steps: Integer
    step: Scalar  # the size of the last one; infinite if it could not be made

    @property
    def converged(self) -> Flag:
        return self.step <= _CONVERGED_STEP * epsilon()


def make_consistent(system: System, t: Scalar, guess: Point, span: Scalar) -> tuple[Point, Integer]:
    """A point with G = 0, and a status. Only the algebraic part of u moves."""
    Q, is_regular = _algebraic_projector(system, t, guess, span)
    G = partial(system.G, t)
    found = lax.while_loop(
        lambda now: ~now.converged & (now.steps < _MOST_STEPS),
        partial(_improve, G, Q, span),
        _Search(at=guess, steps=jnp.int32(0), step=jnp.ones((), guess.u.dtype)),
    )
    u, du = select(found.converged, found.at, guess)
    index = index_of(*system.jacobians(t, u, slope_beside(guess.u, du, span)))
    status = first_status(
        (~jnp.isfinite(G(*guess)).all() & ~found.converged, Status.NON_FINITE),
        (~is_regular, Status.INCONSISTENT_START),
        (index == 2, Status.INDEX_2),
        (index > 2, Status.INDEX_3),
        (~found.converged, Status.INCONSISTENT_START),
    )
    return found.at._replace(u=jnp.where(status == RUNNING, found.at.u, guess.u)), status


def _algebraic_projector(system: System, t: Scalar, at: Point, span: Scalar) -> tuple[Matrix, Flag]:
    """Q, and whether the point is regular. A rank that is higher nearby marks a singular one."""
    times = jnp.stack([t, t + _NEARBY_TIME * span])
    states = jnp.stack([at.u, beside(at.u, _NEARBY_SEED, _NEARBY_SHARE)])
    Q, dimension = jax.vmap(lambda t, u: algebraic_part(system, t, u, at.du, span))(times, states)
    return Q[0], dimension[0] <= dimension[1]


def _improve(G: Callable[..., Vector], Q: Matrix, span: Scalar, old: _Search) -> _Search:
    (u, du), P = old.at, jnp.eye(len(Q)) - Q
    J, M = jax.jacfwd(G, (0, 1))(u, du)
    inverse, r = start_inverse(M, J, Q), G(u, du)
    x = inverse @ r
    terms = jnp.abs(M) @ jnp.abs(du) + jnp.abs(J) @ jnp.abs(u) + jnp.abs(r)
    scale = jnp.abs(inverse) @ (terms + jnp.abs(rounding_noise(G, u, du)) / epsilon())

    def size(x: Vector) -> Scalar:
        return jnp.max(jnp.abs(x) * reciprocal(scale))

    def moved(damping: Scalar) -> Point:
        return Point(u=u - damping * Q @ x, du=du - damping * P @ x)

    def overshoots(damping: Scalar) -> Flag:
        allowed = jnp.maximum(size(x), _ROUNDING_STEP * epsilon())
        return ~(size(inverse @ G(*moved(damping))) <= allowed) & (damping > _LEAST_DAMPING)

    damping = lax.while_loop(overshoots, lambda d: d / _BACKTRACK, jnp.ones((), u.dtype))
    step = jnp.where(jnp.all(r == 0), 0, size(x))
    # Where the guess itself is singular, as u' = 0 is for u'^3 = u, try one beside it.
    is_stuck = ~jnp.isfinite(step)
    another = Point(
        u=u + Q @ (beside(u, _GUESS_SEED, _GUESS_SHARE) - u), du=slope_beside(u, du, span)
    )
    return _Search(
        at=select(is_stuck, another, select(step > _NULL_STEP * epsilon(), moved(damping), old.at)),
        steps=old.steps + jnp.where(is_stuck, _RESTART_STEPS, 1),
        step=jnp.where(is_stuck, jnp.inf, step),
    )
