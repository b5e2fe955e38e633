"""Figs. 10-12: the free rigid body with its invariants in the cost, beside RK4."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxforms as jf

from ..problems import rigid_body, rigid_body_invariants
from .figures import budget_note, save
from .runge_kutta import rk4
from .settings import FORCED, POINTS, budget

STARTS = [np.array([np.cos(a), v, np.sin(a)]) for a, v in ((1.1, 0.6), (1.0, 0.7), (1.2, 0.5))]
SUBDOMAINS = 40


def scores(states: np.ndarray, reference: np.ndarray) -> dict:
    invariants = np.array(rigid_body_invariants(states.T))
    return {
        "error": np.abs(states - reference).mean(),
        "drift": np.abs(invariants - invariants[:, :1]).max(),
    }


def run(quick: bool, out: Path) -> dict:
    epochs, t = budget(quick, cut=10_000), np.linspace(0, 30, SUBDOMAINS * (POINTS - 1) + 1)
    options = FORCED.options(epochs, order=3) | {"subdomains": SUBDOMAINS}
    figure = plt.figure(figsize=(9, 3.2), layout="constrained")
    space = figure.add_subplot(131, projection="3d", xlabel="u", ylabel="v", zlabel="w")
    top = figure.add_subplot(132, xlabel="u", ylabel="v", aspect="equal")
    training = figure.add_subplot(133, xlabel="subdomain", ylabel="cost", yscale="log")
    rows = []
    for u0 in STARTS:
        problem = jf.ODE(rigid_body, (0, 30), u0)
        reference, classical = jf.solve(problem, rtol=1e-12)(t), rk4(problem, t)
        solution = jf.solve(problem.replace(invariants=rigid_body_invariants), **options)
        states = np.asarray(solution(t))
        both = {"scnf": scores(states, reference), "rk4": scores(classical, reference)}
        rows.append({"u0": u0, **both, "cost": solution.cost})
        for axes, shown in ((space, 3), (top, 2)):
            axes.plot(*classical.T[:shown], linewidth=2)
            axes.plot(*states.T[:shown], "k.", markersize=1)
    training.plot(np.arange(1, SUBDOMAINS + 1), solution.cost, "o-", color="C2", markersize=3)
    space.locator_params(nbins=3)
    title = f"Figs. 10-12: RK4 (lines) and the neural form (dots); {budget_note(epochs)}"
    save(figure, out, "rigid-body", title)
    return {"epochs": epochs, "rows": rows}
