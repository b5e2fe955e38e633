"""The true, accumulated error of a solution."""

from typing import Any

from jaxforms._base.types import Tree
from jaxforms._problem.problem import Problem, system_of
from jaxforms._solve.solution import Solution


def estimate_error(problem: Problem, sol: Solution, t: Any) -> Tree:
    """The estimated error ``sol(t) - u(t)``, with the shape of ``sol(t)``.

    It includes what earlier subdomains handed on, which no tolerance bounds. The estimate is
    the difference from a second solve, of higher order and close to rounding; it is NaN where
    that one fails. For a solution made with `t_eval`, `t` must be those times.
    """
    system = system_of(problem)
    if not isinstance(sol, Solution):
        raise TypeError(f"sol must be one Solution, such as solve(problem) or grid[i]; got {sol!r}")
    return sol._error(system, t)
