"""Eq. 19 on [0, 15]: the default solver beside a sweep of the paper's method."""

import time
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import jaxforms as jf
from experiments.problems import forced, forced_exact

ORDERS, STARTS = [1, 2, 3], 8


def run(quick: bool, out: Path) -> dict[str, Any]:
    problem, t = jf.ODE(forced, (0, 15), -1), np.linspace(0, 15, 2000)
    jf.solve(problem)  # compiles
    began = time.perf_counter()
    sol = jf.solve(problem)
    seconds, error = time.perf_counter() - began, np.abs(sol(t) - forced_exact(t))
    print(f"Default solver: mean error {error.mean():.1e} in {1e3 * seconds:.1f} ms, warm")

    trainer = jf.Adam(200 if quick else 2000, learning_rate=0.01)
    over = {"order": ORDERS, "seed": np.arange(STARTS)}
    grid = jf.sweep(problem, over, trainer=trainer, subdomains=100)
    errors = np.abs(grid(t) - forced_exact(t))
    spread = grid.spread("seed", errors.mean(-1))
    print(f"Adam, {trainer.epochs} epochs on each of 100 subdomains, {STARTS} random starts:")
    for order, *values in zip(ORDERS, spread.median, spread.min, spread.max, strict=True):
        print("  order {}: mean error {:.1e} (median; {:.1e} to {:.1e})".format(order, *values))

    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(7, 5), layout="constrained")
    sol.plot(top).set(title="u' = t sin(10t) - u", xlabel="")
    for order, own in zip(ORDERS, errors, strict=True):
        bottom.semilogy(t[1:], np.median(own, 0)[1:], linewidth=0.8, label=f"Adam, order {order}")
    bottom.semilogy(t[1:], error[1:], "k", linewidth=0.5, label="default")
    bottom.set(xlabel="t", ylabel="error", ylim=(1e-14, 1e2))
    bottom.legend(ncols=4, loc="upper center", fontsize="small")
    figure.savefig(out / "demo.png")
    plt.close(figure)
    print(f"Plot: {out / 'demo.png'}")
    return {"default": error.mean(), "adam": dict(zip(ORDERS, spread.median, strict=True))}
