"""Gauss-Jordan inversion in plain array operations, which stay inside the compiled loop.

The shifts lie on the last axis and share their pivots, so each operation serves all of them.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from jaxforms._base.types import Integer, Matrix
from jaxforms._program.kernels import short_sum
from jaxforms._trainers.newton.linear.base import Modes, Shifts

_UNUSED = -1


class Pair(NamedTuple):
    """A complex array as two real ones, on which XLA vectorises better."""

    real: Float[Array, "... shifts"]
    imag: Float[Array, "... shifts"]

    def times(self, other: "Pair") -> Pair:
        (a, b), (c, d) = self, other
        return Pair(real=a * c - b * d, imag=a * d + b * c)

    def over(self, other: "Pair") -> Pair:
        (a, b), (c, d), square = self, other, other.square
        return Pair(real=(a * c + b * d) / square, imag=(b * c - a * d) / square)

    @property
    def square(self) -> Array:
        return self.real**2 + self.imag**2

    def at(self, index: Integer, axis: int) -> Pair:
        """One row or column, which keeps its axis."""
        return Pair(*(lax.dynamic_index_in_dim(part, index, axis) for part in self))

    def put(self, value: float, where: Array) -> Pair:
        return Pair(real=jnp.where(where, value, self.real), imag=jnp.where(where, 0, self.imag))


class _Tableau(NamedTuple):
    matrix: Pair
    pivot_row: Int[Array, "states"]  # of each column
    pivot_column: Int[Array, "states"]  # of each row


class InlineInverse:
    def factorise(self, M: Matrix, hJ: Matrix, shifts: Shifts) -> Pair:
        """The transposed inverses, of shape (states, states, shifts)."""
        M, hJ, unused = M[..., None], hJ[..., None], jnp.full(len(M), _UNUSED)
        matrix = Pair(real=M + hJ * shifts.real, imag=hJ * shifts.imag)
        start = _Tableau(matrix=matrix, pivot_row=unused, pivot_column=unused)
        done = lax.fori_loop(0, len(M), _exchange, start)
        # The exchanges leave the rows and columns in the order of their pivots.
        order = done.pivot_row[None, :], done.pivot_column[:, None]
        return Pair(*(part.at[order].get(mode="promise_in_bounds") for part in done.matrix))

    def solve(self, factors: Pair, z: Modes) -> Modes:
        shifts = factors.real.shape[-1]

        def for_copy(z: Array) -> Array:
            terms = factors.times(Pair(real=z[:, None, :shifts], imag=z[:, None, shifts:]))
            return jnp.concatenate([short_sum(terms.real, 0), short_sum(terms.imag, 0)], -1)

        return jnp.stack([for_copy(copy) for copy in z])


def _exchange(k: Integer, old: _Tableau) -> _Tableau:
    """Solve the pivot's row for unknown k, and put that into all other rows."""
    index = jnp.arange(len(old.pivot_row))
    column = old.matrix.at(k, axis=1)
    # The pivot is the unused entry that is largest for its worst shift.
    p = jnp.argmax(jnp.where(old.pivot_column == _UNUSED, column.square.min((1, 2)), -1))
    in_row, in_column = (index == p)[:, None, None], (index == k)[None, :, None]
    # With the pivot's row and column set to 0, one update of rank one does the whole step.
    row = old.matrix.at(p, axis=0).put(-1, in_column).over(column.at(p, axis=0))
    rest, update = old.matrix.put(0, in_row | in_column), column.put(1, in_row).times(row)
    return _Tableau(
        matrix=Pair(real=rest.real - update.real, imag=rest.imag - update.imag),
        pivot_row=jnp.where(index == k, p, old.pivot_row),
        pivot_column=jnp.where(index == p, k, old.pivot_column),
    )
