"""Table 2: the forms of order 5 beside RK4, at each of the same ten points."""

from pathlib import Path

import numpy as np

import jaxforms as jf

from .figures import budget_note, panels, save
from .runge_kutta import rk4
from .settings import BEST_METHODS, DECAY, POINTS, budget


def rk4_errors(points: int) -> np.ndarray:
    t = np.linspace(*DECAY.problem.t_span, points)
    return np.abs(rk4(DECAY.problem, t) - DECAY.exact(t))


def run(quick: bool, out: Path) -> dict:
    epochs, errors = budget(quick), {"RK4": rk4_errors(POINTS)}
    for name, method in BEST_METHODS.items():
        solution = jf.solve(DECAY.problem, **DECAY.options(epochs, *method, order=5))
        errors[name] = DECAY.point_errors(solution)[0]

    t = np.linspace(*DECAY.problem.t_span, POINTS)
    figure, axes = panels(1, 1)
    for name, values in errors.items():
        axes.semilogy(t[1:], values[1:], "o-", label=name)  # at t = 0 two of them are exact
    axes.set(xlabel="t", ylabel="error")
    axes.legend()
    save(figure, out, "same-grid", f"Table 2; {budget_note(epochs)}")
    return {
        "epochs": epochs,
        "t": t,
        "errors": errors,
        "means": {name: values.mean() for name, values in errors.items()},
        "rk4_mean_by_points": {n: rk4_errors(n).mean() for n in (20, 30, 50, 100)},
    }
