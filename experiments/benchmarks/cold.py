"""The first call in a new process, on a stiff problem with 10 states."""

import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from experiments.benchmarks import solvers
from experiments.benchmarks.precision import output_times
from experiments.benchmarks.timing import once
from experiments.problems import CASES, Case, brusselator, brusselator_start

PROBLEMS = {
    "brusselator, 10 states": Case(brusselator, (0, 10), brusselator_start(5)),
    "hires, 8 states": CASES["hires"],
}
MAKERS: dict[str, Callable[..., solvers.Settings]] = {
    "eager": lambda *given: solvers.ours(*given, jit=False),
    "jit": solvers.ours,
    "diffrax Kvaerno5": lambda *given: solvers.diffrax(("Kvaerno5",), *given),
    "diffrax Dopri8": lambda *given: solvers.diffrax(("Dopri8",), *given),
    "numbalsoda": lambda *given: solvers.numbalsoda(("lsoda",), *given),
    "SciPy": lambda *given: solvers.scipy(("odeint",), *given),
}
IMPORTS = {"diffrax": "diffrax", "numbalsoda": "numbalsoda", "SciPy": "scipy.integrate"}


def first_call(problem: str, solver: str) -> float:
    """Building the problem, compiling and solving, but not importing."""
    __import__(IMPORTS.get(solver.split()[0], "jaxforms"))
    case = PROBLEMS[problem]
    return once(lambda: next(iter(MAKERS[solver](case, output_times(case)).values()))(1e-8))[0]


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def run(quick: bool, out: Path) -> dict[str, Any]:
    """Seconds: the median of three processes."""
    return {
        problem: {
            solver: statistics.median(
                in_new_process(first_call, problem, solver) for _ in range(1 if quick else 3)
            )
            for solver in list(MAKERS)[: 1 if quick else None]
        }
        for problem in PROBLEMS
    }
