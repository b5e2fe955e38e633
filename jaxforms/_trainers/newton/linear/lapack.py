"""Dense LU factorisation with partial pivoting, by the backend's library."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Complex, Int

from jaxforms._base.types import Matrix
from jaxforms._trainers.newton.linear.base import Modes, Shifts


class Factors(NamedTuple):
    lu: Complex[Array, "shifts states states"]
    row_order: Int[Array, "shifts states"]


class LapackLU:
    def factorise(self, M: Matrix, hJ: Matrix, shifts: Shifts) -> Factors:
        lu, _, row_order = lax.linalg.lu(M + shifts[:, None, None] * hJ)
        return Factors(lu=lu, row_order=row_order)

    def solve(self, factors: Factors, z: Modes) -> Modes:
        lu, row_order = factors
        x = lax.complex(z[..., : len(lu)], z[..., len(lu) :]).T  # (shifts, states, copies)
        x = jnp.take_along_axis(x, row_order[..., None], 1, mode="promise_in_bounds")
        x = lax.linalg.triangular_solve(lu, x, left_side=True, lower=True, unit_diagonal=True)
        x = lax.linalg.triangular_solve(lu, x, left_side=True, lower=False).T
        return jnp.concatenate([x.real, x.imag], -1)
