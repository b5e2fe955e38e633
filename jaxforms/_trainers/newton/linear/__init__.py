"""The linear systems of simplified Newton, and the choice among their solvers."""

from jaxforms._trainers.newton.linear.base import LinearSolver
from jaxforms._trainers.newton.linear.inline import InlineInverse
from jaxforms._trainers.newton.linear.lapack import LapackLU

# Up to here elimination inside the compiled loop beats a call to LAPACK.
INLINE_STATES = 15


def solver_for(states: int) -> LinearSolver:
    return InlineInverse() if states <= INLINE_STATES else LapackLU()
