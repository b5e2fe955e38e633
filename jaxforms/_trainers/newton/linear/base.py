"""What simplified Newton asks of a linear solver.

With the collocation matrix A diagonalised, (I x M + A x h J) dK = R falls apart into one complex
system (M + lambda h J) x = z for each conjugate pair of eigenvalues. A solver treats all of those
*shifts* lambda at once.
"""

from typing import Protocol

import numpy as np
from jax import Array
from jaxtyping import Complex, Float

from jaxforms._base.types import Matrix, Tree

Shifts = Complex[np.ndarray, "shifts"]
# Right sides or solutions: one complex vector for each shift, with the real parts of all shifts
# before the imaginary ones. Each copy of the system (see `System`) has its own.
Modes = Float[Array, "copies states 2*shifts"]


class LinearSolver(Protocol):
    def factorise(self, M: Matrix, hJ: Matrix, shifts: Shifts) -> Tree:
        """The factors of M + shift hJ for every shift, as a pytree of arrays."""

    def solve(self, factors: Tree, z: Modes) -> Modes:
        """x with (M + shift hJ) x = z. It is linear in `z`, and JAX can transpose it."""
