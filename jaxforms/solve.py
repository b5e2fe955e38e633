"""The front door: check, march, and raise if it failed."""

from typing import Any

import jax
import numpy as np

from jaxforms._base.progress import progress_bar
from jaxforms._base.status import SolveError, StartError, Status
from jaxforms._program.tracers import is_traced, is_tracing
from jaxforms.inputs import as_choice, as_count, refuse_unknown
from jaxforms.march.chunks import march_in_chunks
from jaxforms.march.job import Job, Room
from jaxforms.march.traced import march_traced
from jaxforms.plan import Plan, make_plan
from jaxforms.problem import Problem
from jaxforms.solution import Solution
from jaxforms.system import System

BUDGET = 1_000_000  # subdomains
CAPACITY = 4096  # subdomains under a trace, and for trainers that take milliseconds on each
EVENT_CAPACITY = 1024
MOST_FLOATS = 2**29  # in the rows of one solution

OPTIONS = (
    "rtol", "atol", "form", "trainer", "init", "subdomains", "points", "max_length", "t_eval",
    "max_subdomains", "max_events", "throw", "progress",
)  # fmt: skip
_BAD_STARTS = Status.NON_FINITE, Status.INCONSISTENT_START, Status.INDEX_2, Status.INDEX_3


def solve(
    problem: Problem,
    *,
    rtol: Any = None,
    atol: Any = None,
    form: Any = None,
    trainer: Any = None,
    init: Any = None,
    subdomains: Any = None,
    points: Any = None,
    max_length: Any = None,
    t_eval: Any = None,
    max_subdomains: Any = None,
    max_events: Any = None,
    throw: bool = True,
    progress: bool | None = None,
    **unknown: Any,
) -> Solution:
    """Solve an initial value problem with a chain of neural forms.

    It works under `jax.jit`, `jax.vmap` and, with the default trainer, `jax.grad`.

    Parameters
    ----------
    problem
        An `ODE`, `ImplicitODE` or `SecondOrderODE`.
    rtol, atol
        The error allowed on each subdomain is ``atol + rtol * |u|``. `rtol` defaults to 1e-8
        and may go down to 1e-13. `atol` is a number or shaped like the state; left out, every
        component keeps its relative accuracy, whatever its units.
    form
        A `Form`; what it leaves out is the trainer's choice.
    trainer
        `Newton` (the default), `LevenbergMarquardt`, `Adam` or `Optax`.
    init
        The initial weights, `Constant` or `Uniform`, for the trainers of all weights.
    subdomains
        A count of equal subdomains, or their edges. Left out, they adapt to the tolerance. A
        fixed partition is checked against a tolerance only if one is given.
    points
        Training points in each subdomain.
    max_length
        The longest adaptive subdomain.
    t_eval
        Keep only the values at these times, as `Solution.u_eval`.
    max_subdomains
        The budget: 1,000,000 by default. Under a JAX transformation it is also the size of a
        buffer and defaults to 4,096, as it does for the trainers of all weights.
    max_events
        The room for events under a JAX transformation, 1,024 by default.
    throw
        Whether an eager call raises `SolveError` when it fails. A traced call never does: see
        `Solution.success`.
    progress
        Show a bar at once, or never. By default it appears after two seconds.
    """
    refuse_unknown(unknown, OPTIONS, "option")
    as_choice(throw, "throw", (False, True))
    system = system_of(problem)
    plan = make_plan(
        system, rtol=rtol, atol=atol, form=form, trainer=trainer, init=init,
        subdomains=subdomains, points=points, max_length=max_length, t_eval=t_eval,
    )  # fmt: skip
    solution = run(system, plan, max_subdomains, max_events, progress)
    if throw and not is_traced(solution.record.head) and not solution.success:
        never_started = solution.status in _BAD_STARTS and solution.head.end == 0
        raise (StartError if never_started else SolveError)(solution)
    return solution


def system_of(problem: Any) -> System:
    if not isinstance(problem, Problem):
        raise TypeError(
            "the problem must be an ODE, ImplicitODE or SecondOrderODE, such as "
            f"jaxforms.ODE(f, t_span, u0); got {problem!r}"
        )
    return problem.system


def make_job(system: System, plan: Plan, max_subdomains: Any) -> Job:
    """The job with its budget, which by default is at most what memory can keep."""
    job = Job(system, plan, None)
    keepable = MOST_FLOATS // job.description.row.size if plan.t_eval is None else np.inf
    if max_subdomains is not None:
        budget = as_count(max_subdomains, "max_subdomains", 1)
    elif plan.adaptive and not plan.method.exact:
        budget = CAPACITY + job.stop_count
    else:
        budget = max(int(min(BUDGET, keepable)), 2 * job.stop_count)
    if not plan.adaptive and job.stop_count > keepable:
        raise ValueError(
            f"the weights of {job.stop_count:,} subdomains would take more than 4 GB: use at most "
            f"{keepable:,}, or keep only some values with t_eval"
        )
    return Job(system, plan, np.int32(budget))


def run(
    system: System, plan: Plan, max_subdomains: Any, max_events: Any, progress: bool | None
) -> Solution:
    job = make_job(system, plan, max_subdomains)
    events = EVENT_CAPACITY if max_events is None else as_count(max_events, "max_events", 1)
    if is_tracing():
        record = march_traced(job, _room(job, max_subdomains is not None, events))
    else:
        record = _march_with_bar(job, as_choice(progress, "progress", (None, False, True)))
    return Solution(record, plan.t_eval, job.description)


def _room(job: Job, has_budget: bool, events: int) -> Room:
    """Buffers for every row. Breakpoints and the edges of a fixed partition always fit."""
    unforeseen = int(job.max_subdomains) if has_budget else CAPACITY
    if not job.plan.adaptive:
        unforeseen = events if job.system.signature.events else 0
    rows = job.stop_count + unforeseen
    if job.plan.t_eval is None and rows * job.description.row.size > MOST_FLOATS:
        raise ValueError(
            f"a buffer for {rows:,} subdomains would take more than 4 GB: lower max_subdomains, "
            "or keep only some values with t_eval"
        )
    return Room(rows, events)


def _march_with_bar(job: Job, progress: bool | None) -> Any:
    # Making a bar costs more than a small solve, so it waits for a chunk to fall short.
    bars = [progress_bar(1, "solving", True)] if progress else []

    def report(done: float) -> None:
        if not bars:
            bars.append(progress_bar(1, "solving", progress))
        bars[0].update(done - bars[0].n)

    try:
        return march_in_chunks(job, report)
    finally:
        jax.tree.map(lambda bar: bar.close(), bars)
