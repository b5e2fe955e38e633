"""The true, accumulated error of a solution."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.precision import real_dtype
from jaxforms._base.status import Status
from jaxforms._base.types import Tree
from jaxforms._program.tracers import is_tracing, namespace
from jaxforms.inputs import as_reals
from jaxforms.plan import make_plan
from jaxforms.problem import Problem
from jaxforms.solution import Solution
from jaxforms.solve import CAPACITY, run, system_of
from jaxforms.tolerance import Tolerance, tightest_rtol

REFERENCE_POINTS = 12


def estimate_error(problem: Problem, sol: Solution, t: Any) -> Tree:
    """The estimated error ``sol(t) - u(t)``, with the shape of ``sol(t)``.

    It includes what earlier subdomains handed on, which no tolerance bounds. The estimate is
    the difference from a second solve, of higher order and close to rounding; it is NaN where
    that one fails. For a solution made with `t_eval`, `t` must be those times.
    """
    system = system_of(problem)
    if not isinstance(sol, Solution):
        raise TypeError(f"sol must be one Solution, such as solve(problem) or grid[i]; got {sol!r}")
    if system.size != sol.description.signature.state.size:
        raise ValueError("this solution is not of this problem: their states differ in size")
    t = as_reals(t, "t")
    values = sol.u_eval if _is_t_eval(sol, t) else sol(t)

    rtol = np.asarray(tightest_rtol() / (10 if real_dtype() == np.float64 else 2), real_dtype())
    tolerance = Tolerance(rtol, sol.head.atol * 1e-2 * rtol / sol.head.rtol)
    plan = replace(make_plan(system, points=REFERENCE_POINTS), tolerance=tolerance)
    reference = run(system, plan, 4 * CAPACITY if is_tracing() else None, None, None)
    # Its terminal event may come a little earlier than the solution's.
    head = reference.head
    beyond = (head.status == Status.TERMINATED.value) & (head.direction * (t - reference.t_end) > 0)
    truth = reference(namespace(beyond).where(beyond, reference.t_end, t))
    leaves = map(jnp.subtract, jax.tree.leaves(values), jax.tree.leaves(truth))
    return jax.tree.structure(truth).unflatten(leaves)


def _is_t_eval(sol: Solution, t: Any) -> bool:
    if sol.t_eval is None or sol.t_eval.shape != t.shape:
        return False
    return is_tracing() or np.array_equal(sol.t_eval, t)
