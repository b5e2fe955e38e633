"""The front door: check, march, and raise if it failed."""

from typing import Any

from jaxforms._base.status import SolveError, StartError, Status
from jaxforms._inputs.checks import as_switch
from jaxforms._march.options import Options, shows_options
from jaxforms._march.plan import make_plan
from jaxforms._problem.problem import Problem, system_of
from jaxforms._problem.span import require_within
from jaxforms._program.tracers import is_traced
from jaxforms._solve.driver import run
from jaxforms._solve.solution import Solution

_BAD_STARTS = Status.NON_FINITE, Status.INCONSISTENT_START, Status.INDEX_2, Status.INDEX_3


@shows_options
def solve(problem: Problem, **options: Any) -> Solution:
    """Solve an initial value problem with a chain of neural forms.

    It works under `jax.jit`, `jax.vmap` and, with the default trainer, `jax.grad`.

    Parameters
    ----------
    problem
        An `ODE`, `ImplicitODE` or `SecondOrderODE`.
    """
    system = system_of(problem)
    chosen = Options.of(options, system)
    # None would mean the default here too, which is True, though it reads as False.
    throw = as_switch(options.get("throw", chosen.throw), "throw")
    if chosen.t_eval is not None:
        require_within(chosen.t_eval, system.t0, system.t1, "t_eval")
    description, record = run(system, make_plan(system, chosen), chosen.limits, chosen.progress)
    solution = Solution(_record=record, t_eval=chosen.t_eval, _description=description)
    if throw and not is_traced(record.outcome) and not solution.success:
        never_started = solution.status in _BAD_STARTS and solution._outcome.end == 0
        raise (StartError if never_started else SolveError)(solution)
    return solution
