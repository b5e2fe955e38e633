"""The linear systems of simplified Newton.

With A diagonalised, (I x M + h A x J) dK = R falls apart into one complex system
(M + h lambda J) x = z for each pair of eigenvalues. Those lie side by side in *lanes* on the
last axis, real parts before imaginary parts.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._base.precision import epsilon
from jaxforms._program.kernels import short_sum

# Up to here elimination inside the compiled loop beats a call to LAPACK.
INLINE_STATES = 15

Solve = Callable[[Array], Array]


def factorise(M: Array, hJ: Array, eigenvalues: np.ndarray, size: Array) -> Solve:
    """The map z -> x, for arrays of shape (copies * states, 2 * lanes).

    Rows are weighted by the `size` of the states that they hold, so that pivoting does not
    depend on units and a large component cannot swamp a tiny one with its rounding.
    """
    n, lanes = len(M), len(eigenvalues)
    size = jnp.clip(size[:n] / size[:n].max(), epsilon() ** 3, 1)
    weight = 1 / short_sum((jnp.abs(M) + 0.1 * jnp.abs(hJ)) * size, 1)
    M, hJ = weight[:, None] * M, weight[:, None] * hJ
    solve = (_inline if n <= INLINE_STATES else _lapack)(M, hJ, eigenvalues)
    return lambda z: solve(weight[:, None] * z.reshape(-1, n, 2 * lanes)).reshape(z.shape)


def _lapack(M: Array, hJ: Array, eigenvalues: np.ndarray) -> Solve:
    lanes = len(eigenvalues)
    lu, _, order = lax.linalg.lu(M + eigenvalues[:, None, None] * hJ)

    def solve(z: Array) -> Array:
        x = lax.complex(z[..., :lanes], z[..., lanes:]).T
        x = jnp.take_along_axis(x, order[..., None], 1, mode="promise_in_bounds")
        x = lax.linalg.triangular_solve(lu, x, left_side=True, lower=True, unit_diagonal=True)
        x = lax.linalg.triangular_solve(lu, x, left_side=True, lower=False).T
        return jnp.concatenate([x.real, x.imag], -1)

    return solve


def _inline(M: Array, hJ: Array, eigenvalues: np.ndarray) -> Solve:
    lanes = len(eigenvalues)
    real, imag = _invert(
        M[..., None] + hJ[..., None] * eigenvalues.real, hJ[..., None] * eigenvalues.imag
    )

    def solve(z: Array) -> Array:
        a, b = z[:, None, :lanes], z[:, None, lanes:]
        return jnp.concatenate(
            [short_sum(real * a - imag * b, 0), short_sum(imag * a + real * b, 0)], -1
        )

    return lambda z: jnp.stack([solve(copy) for copy in z])


def _invert(real: Array, imag: Array) -> tuple[Array, Array]:
    """The transposed inverses of (n, n, lanes) matrices, by exchange steps with shared pivots."""
    n = len(real)
    index = jnp.arange(n)

    def exchange(k: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        real, imag, row_of, column_of = carry
        column = [lax.dynamic_index_in_dim(part, k, 1) for part in (real, imag)]
        norm = column[0] ** 2 + column[1] ** 2
        p = jnp.argmax(jnp.where(column_of < 0, norm.min((1, 2)), -1))
        is_row, is_column = (index == p)[:, None, None], (index == k)[None, :, None]
        a, b, norm = (lax.dynamic_index_in_dim(part, p) for part in (*column, norm))
        # With the pivot's row and column set to 0, one rank-one update does the whole step.
        c = jnp.where(is_column, -1, lax.dynamic_index_in_dim(real, p))
        d = jnp.where(is_column, 0, lax.dynamic_index_in_dim(imag, p))
        c, d = (c * a + d * b) / norm, (d * a - c * b) / norm
        a, b = jnp.where(is_row, 1, column[0]), jnp.where(is_row, 0, column[1])
        real = jnp.where(is_row | is_column, 0, real) - (a * c - b * d)
        imag = jnp.where(is_row | is_column, 0, imag) - (a * d + b * c)
        return real, imag, jnp.where(index == k, p, row_of), jnp.where(index == p, k, column_of)

    unset = jnp.full(n, -1)
    real, imag, row_of, column_of = lax.fori_loop(0, n, exchange, (real, imag, unset, unset))

    def unscramble(part: Array) -> Array:
        return part.at[row_of[None, :], column_of[:, None]].get(mode="promise_in_bounds")

    return jax.tree.map(unscramble, (real, imag))
