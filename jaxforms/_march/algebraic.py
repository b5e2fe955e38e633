"""The algebraic part of an implicit problem, and its index. M is dG/du', and J is dG/du."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.types import Flag, Integer, Matrix, Scalar, Vector
from jaxforms._problem.system import System

HIGHEST_INDEX = 3  # which stands for all higher ones too
_NULL_POWER = 0.8  # a singular value under epsilon to this power, 3e-13 in float64, is zero
_SLOPE_SEED, _SLOPE_SHARE = 1, 0.1


class NullSpace(NamedTuple):
    projector: Matrix
    dimension: Integer


def reciprocal(x: Array) -> Array:
    """1 / x, or 1 where there is no scale to divide by."""
    return jnp.where(x > 0, 1 / x, 1)


def beside(x: Vector, seed: int, share: float, unit: Array | float = 1.0) -> Vector:
    """A point within a `share` of `x` at which nothing vanishes by coincidence."""
    return x + share * jnp.abs(generic_numbers(x.shape, seed)) * jnp.where(x == 0, unit, x)


def slope_beside(u: Vector, du: Vector, span: Scalar) -> Vector:
    unit = jnp.where(u == 0, 1, jnp.abs(u)) * reciprocal(span)
    return beside(du, _SLOPE_SEED, _SLOPE_SHARE, unit)


def algebraic_part(system: System, t: Scalar, u: Vector, du: Vector, span: Scalar) -> NullSpace:
    """The null space of M: the directions of u whose slope the equation does not hold."""
    M = jax.jacfwd(system.G, 2)(t, u, slope_beside(u, du, span))
    return _null_space(M, jnp.abs(M))


def start_inverse(M: Matrix, J: Matrix, Q: Matrix) -> Matrix:
    """(M P + J Q)^-1, for the projector Q onto the algebraic part and P = I - Q.

    That is the derivative of G in the unknowns of a start, x = P u' + Q u. It has an inverse if
    the index is 0 or 1. Its rows are scaled first, so that the pivots do not depend on units.
    """
    matrix = M @ (jnp.eye(len(Q)) - Q) + J @ Q
    rows = reciprocal(jnp.abs(matrix).max(1))
    return jnp.linalg.inv(rows[:, None] * matrix) * rows


class _Pencil(NamedTuple):
    M: Matrix
    J: Matrix
    magnitude: Matrix  # of the terms that make up M, which tells a zero from a cancellation
    index: Integer
    was_singular: Flag


def index_of(M: Matrix, J: Matrix) -> Integer:
    """How often M += J Q, J -= J Q is needed to make M regular. Q projects onto its null space."""

    def extend(old: _Pencil) -> _Pencil:
        Q, dimension = _null_space(old.M, old.magnitude)
        added = jnp.abs(old.J) @ jnp.abs(Q)
        time = reciprocal(added.max() * reciprocal(old.magnitude.max()))  # M and J differ by one
        return _Pencil(
            M=old.M + time * old.J @ Q,
            J=old.J - old.J @ Q,
            magnitude=old.magnitude + time * added,
            index=old.index + 1,
            was_singular=dimension > 0,
        )

    first = _Pencil(
        M=M, J=J, magnitude=jnp.abs(M), index=jnp.int32(-1), was_singular=jnp.bool(True)
    )
    return lax.while_loop(lambda x: x.was_singular & (x.index < HIGHEST_INDEX), extend, first).index


def _null_space(matrix: Matrix, magnitude: Matrix) -> NullSpace:
    """Rows and columns are balanced by `magnitude` first, so that their units do not matter."""
    rows = reciprocal(magnitude.max(1))[:, None]
    columns = reciprocal((rows * magnitude).max(0))
    balanced, negligible = rows * matrix * columns, epsilon() ** _NULL_POWER
    _, singular, basis = jnp.linalg.svd(jnp.where(jnp.isfinite(balanced), balanced, 0))
    is_null = singular < negligible
    projector = (basis.T * is_null) @ basis
    projector = jnp.where(jnp.abs(projector) < negligible, 0, projector)
    return NullSpace(projector=columns[:, None] * projector / columns, dimension=is_null.sum())
