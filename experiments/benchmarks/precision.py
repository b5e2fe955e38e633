"""Work against precision: the time that a solver needs to reach a true error."""

from typing import Any, NamedTuple

import numpy as np

import jaxforms as jf
from experiments.benchmarks.solvers import Run, Settings
from experiments.benchmarks.timing import best_time, once
from experiments.problems import Case

GOAL = 1e-8
TOLERANCES = 10 ** np.arange(-2, -13.01, -0.25)
OUTPUTS = 100


class Point(NamedTuple):
    setting: str
    rtol: float
    error: float
    seconds: float


def output_times(case: Case) -> np.ndarray:
    """Evenly spaced, or on a log scale where the chemistry runs for many decades."""
    t0, t1 = case.t_span
    if t1 < 1e4:
        return np.linspace(t0, t1, OUTPUTS)
    return np.append(t0, np.geomspace(1e-4, t1, OUTPUTS - 1))


def reference(case: Case, t: np.ndarray) -> np.ndarray:
    """Ours near rounding. The peers check it: their errors could not shrink towards a wrong one."""
    return np.asarray(jf.solve(case.problem(), rtol=1e-13, points=12, t_eval=t).u_eval)


def error_of(values: Any, truth: np.ndarray, case: Case) -> float:
    if np.shape(values) != truth.shape:
        return np.inf
    errors = np.abs(np.asarray(values) - truth) / (case.atol_scale + np.abs(truth))
    return float(np.nan_to_num(errors.max(), nan=np.inf, posinf=np.inf))


def ladder(
    settings: Settings, truth: np.ndarray, case: Case, finest: float, patience: float = 0.5
) -> list[Point]:
    """Tighten each setting until its error is `finest`, or it is far slower than another one."""
    points: list[Point] = []
    for name, run in settings.items():
        index = 0
        while index < len(TOLERANCES):
            rtol = float(TOLERANCES[index])
            seconds, error = _measured(run, rtol, truth, case)
            points.append(Point(name, rtol, error, seconds))
            reached = [point.seconds for point in points if point.error <= GOAL]
            is_late = reached and seconds > (patience if error <= GOAL else 5 * min(reached))
            if error <= finest or is_late or seconds > 20 * patience:
                break
            index += 1 if GOAL < error < 300 * GOAL else 3
    return points


def _measured(run: Run, rtol: float, truth: np.ndarray, case: Case) -> tuple[float, float]:
    try:
        values = once(lambda: run(rtol))[1]
    except OverflowError, ValueError, RuntimeError:  # plain Python's way of returning NaN
        return 0.0, np.inf
    return best_time(lambda: run(rtol), 0.01, 1), error_of(values, truth, case)


def quickest(points: list[Point], goal: float = GOAL) -> Point | None:
    return min((p for p in points if p.error <= goal), key=lambda p: p.seconds, default=None)
