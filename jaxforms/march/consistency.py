"""Consistent starting values and the index of an implicit problem."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.status import RUNNING, Status
from jaxforms._program.rounding import rounding_noise
from jaxforms.system import System


def _reciprocal(x: Array) -> Array:
    return jnp.where(x > 0, 1 / x, 1)


def null_projector(matrix: Array, magnitude: Array) -> tuple[Array, Array]:
    """A projector onto the null space, and its rank, whatever the units of rows and columns."""
    rows = _reciprocal(magnitude.max(1))[:, None]
    columns = _reciprocal((rows * magnitude).max(0))
    balanced = rows * matrix * columns
    _, singular, basis = jnp.linalg.svd(jnp.where(jnp.isfinite(balanced), balanced, 0))
    is_null = singular < epsilon() ** 0.8
    projector = (basis.T * is_null) @ basis
    projector = jnp.where(jnp.abs(projector) < epsilon() ** 0.8, 0, projector)
    return columns[:, None] * projector / columns, is_null.sum()


def _generic(x: Array, seed: int, share: float, unit: Array) -> Array:
    """A point near `x` at which nothing vanishes by coincidence."""
    return x + share * jnp.abs(generic_numbers(x.shape, seed)) * jnp.where(x == 0, unit, x)


def _generic_slope(u: Array, du: Array, span: Array) -> Array:
    return _generic(du, 1, 0.1, jnp.where(u == 0, 1, jnp.abs(u)) * _reciprocal(span))


def algebraic_projector(
    system: System, t: Array, u: Array, du: Array, span: Array
) -> tuple[Array, Array]:
    """The projector Q onto the directions of u whose slope the equation does not hold."""
    M = jax.jacfwd(system.G, 2)(t, u, _generic_slope(u, du, span))
    return null_projector(M, jnp.abs(M))


def _index(M: Array, J: Array) -> Array:
    """The index of the pencil (M, J), up to 3, by the chain M += J Q, J -= J Q."""

    def extend(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        index, _, M, magnitude, J = carry
        Q, nullity = null_projector(M, magnitude)
        added = jnp.abs(J) @ jnp.abs(Q)
        # M and J differ by a unit of time.
        time = _reciprocal(added.max() * _reciprocal(magnitude.max()))
        return index + 1, nullity > 0, M + time * J @ Q, magnitude + time * added, J - J @ Q

    start = jnp.int32(-1), jnp.bool(True), M, jnp.abs(M), J
    return lax.while_loop(lambda carry: carry[1] & (carry[0] < 3), extend, start)[0]


class _Search(NamedTuple):
    u: Array
    du: Array
    count: Array
    step: Array  # the last correction, relative to the values
    damping: Array


def make_consistent(
    system: System, t: Array, u: Array, du: Array, span: Array
) -> tuple[Array, Array, Array]:
    """u, du and a status, with G = 0. Only algebraic directions of `u` move."""
    # A rank that differs nearby marks a singular point, not an algebraic variable.
    nearby = jnp.stack([u, _generic(u, 2, 1e-3, 1.0)]), jnp.stack([t, t + 1e-6 * span])
    Qs, nullities = jax.vmap(lambda u, t: algebraic_projector(system, t, u, du, span))(*nearby)
    Q, P = Qs[0], jnp.eye(len(u)) - Qs[0]
    is_regular = nullities[0] <= nullities[1]

    def G(u: Array, du: Array) -> Array:
        return system.G(t, u, du)

    def improve(old: _Search) -> _Search:
        J, M = jax.jacfwd(G, (0, 1))(old.u, old.du)
        matrix = M @ P + J @ Q
        rows = _reciprocal(jnp.abs(matrix).max(1))
        inverse = jnp.linalg.inv(rows[:, None] * matrix) * rows
        r = G(old.u, old.du)
        x = inverse @ r
        terms = jnp.abs(M) @ jnp.abs(old.du) + jnp.abs(J) @ jnp.abs(old.u) + jnp.abs(r)
        scale = jnp.abs(inverse) @ (terms + jnp.abs(rounding_noise(G, old.u, old.du)) / epsilon())

        def length(x: Array) -> Array:
            return jnp.max(jnp.abs(x) * _reciprocal(scale))

        def overshoots(damping: Array) -> Array:
            after = inverse @ G(old.u - damping * Q @ x, old.du - damping * P @ x)
            return ~(length(after) <= jnp.maximum(length(x), 10 * epsilon())) & (damping > 1e-12)

        damping = lax.while_loop(overshoots, lambda damping: damping / 4, jnp.ones((), u.dtype))
        step = jnp.where(jnp.all(r == 0), 0, length(x))
        # Where the guess itself is singular, as u' = 0 is for u'^3 = u, try one beside it.
        stuck = ~jnp.isfinite(step)
        moves = ~stuck & (step > 4 * epsilon())
        return _Search(
            jnp.where(
                moves,
                old.u - damping * Q @ x,
                jnp.where(stuck, old.u + Q @ (_generic(old.u, 3, 0.1, 1.0) - old.u), old.u),
            ),
            jnp.where(
                moves,
                old.du - damping * P @ x,
                jnp.where(stuck, _generic_slope(old.u, old.du, span), old.du),
            ),
            old.count + jnp.where(stuck, 100, 1),
            jnp.where(stuck, jnp.inf, step),
            damping,
        )

    one = jnp.ones((), u.dtype)
    search = _Search(u, du, jnp.int32(0), one, one)
    found = lax.while_loop(lambda s: (s.step > 1e3 * epsilon()) & (s.count < 300), improve, search)
    converged = found.step <= 1e3 * epsilon()
    at = (
        jnp.where(converged, found.u, u),
        _generic_slope(u, jnp.where(converged, found.du, du), span),
    )
    index = _index(*system.jacobians(t, *at))
    status = jnp.select(
        [
            ~jnp.isfinite(G(u, du)).all() & ~converged,
            ~is_regular,
            index == 2,
            index > 2,
            ~converged,
        ],
        [
            Status.NON_FINITE,
            Status.INCONSISTENT_START,
            Status.INDEX_2,
            Status.INDEX_3,
            Status.INCONSISTENT_START,
        ],
        RUNNING,
    )
    return jnp.where(status == RUNNING, found.u, u), found.du, status.astype(jnp.int32)
