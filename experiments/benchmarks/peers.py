"""Warm time to a true error of 1e-8, and work-precision plots, against the peers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from experiments.benchmarks import solvers
from experiments.benchmarks.precision import Point, ladder, output_times, quickest, reference
from experiments.benchmarks.timing import geometric_mean, once, side_by_side
from experiments.problems import CASES, Case

Maker = Callable[[Case, np.ndarray], solvers.Settings]

OURS: dict[str, Maker] = {"jaxforms": solvers.ours, "eager": partial(solvers.ours, jit=False)}
CLASSES: dict[str, tuple[list[str], dict[str, Maker]]] = {
    "stiff": (
        ["robertson", "hires", "van_der_pol", "e5", "brusselator", "oregonator", "enzyme"],
        {
            "diffrax": partial(solvers.diffrax, ("Kvaerno5",)),
            "SciPy": partial(solvers.scipy, ("odeint", "Radau", "BDF")),
            "numbalsoda": partial(solvers.numbalsoda, ("lsoda", "dop853")),
        },
    ),
    "non-stiff": (
        [
            "detest_b1",
            "detest_d5",
            "detest_e2",
            "arenstorf",
            "pleiades",
            "lorenz",
            "henon_heiles",
            "driven_pendulum",
        ],
        {
            "diffrax": partial(solvers.diffrax, ("Dopri8", "Tsit5")),
            "SciPy": partial(solvers.scipy, ("odeint", "DOP853")),
            "numbalsoda": partial(solvers.numbalsoda, ("dop853", "lsoda")),
        },
    ),
    "DAE": (
        ["robertson_dae", "pendulum", "weissinger", "akzo_nobel", "rectifier"],
        {"IDA": solvers.ida},
    ),
}
# IDA fails at an atol near the rounding of Robertson's constraint, so the error counts from 1e-4.
CHANGES = {"robertson_dae": {"atol_scale": 1e-4}}
MILDLY_STIFF = "brusselator", "enzyme"  # on the others an explicit method would never finish


def measure(
    name: str, makers: dict[str, Maker], finest: float
) -> tuple[dict[str, Any], dict[str, list[Point]]]:
    case = CASES[name]._replace(**CHANGES.get(name, {}))
    t = output_times(case)
    truth, row, ladders, runs = reference(case, t), {}, {}, {}
    for solver, make in makers.items():
        settings = make(case, t)
        if name in CLASSES["stiff"][0] and name not in MILDLY_STIFF:
            settings.pop("dop853", None)
        once(partial(next(iter(settings.values())), 1e-4))
        ladders[solver] = ladder(settings, truth, case, finest)
        if best := quickest(ladders[solver]):
            runs[solver] = partial(settings[best.setting], best.rtol)
            row[solver] = {"setting": best.setting, "rtol": best.rtol, "error": best.error}
    for solver, seconds in side_by_side(runs).items():
        row[solver]["seconds"] = seconds
    print(
        name, {solver: f"{1e3 * own['seconds']:.3f} ms" for solver, own in row.items()}, flush=True
    )
    return row, ladders


def draw(ladders: dict[str, dict[str, list[Point]]], path: Path) -> None:
    """For each solver, the least time at which any of its settings reaches each error."""
    figure, axes = plt.subplots(2, 4, figsize=(11, 5), sharex=True, layout="constrained")
    goals = np.logspace(-4, -11, 15)
    for ax, (name, own) in zip(axes.flat, ladders.items(), strict=False):
        for solver, points in own.items():
            best = [quickest(points, goal) for goal in goals]
            ax.loglog(goals, [1e3 * p.seconds if p else np.nan for p in best], ".-", label=solver)
        ax.set(title=name, xlim=(2e-4, 5e-12))
        ax.yaxis.set_minor_formatter("")
    for ax in axes.flat[len(ladders) :]:
        ax.set_visible(False)
    figure.legend(*axes.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.supxlabel("true error")
    figure.supylabel("warm time (ms)")
    figure.savefig(path, dpi=80)
    plt.close(figure)


def run(quick: bool, out: Path) -> dict[str, Any]:
    """A ratio is the peer's time over ours, on the problems on which the peer reached 1e-8."""
    numbers = {}
    for label, (names, peers) in CLASSES.items():
        rows, ladders = {}, {}
        for name in names[: 1 if quick else None]:
            rows[name], ladders[name] = measure(name, OURS | peers, 1e-8 if quick else 1e-11)
        draw(ladders, out / f"work-precision-{label.lower()}.png")
        ratios = {
            f"{peer} / {ours}": geometric_mean(
                row[peer]["seconds"] / row[ours]["seconds"] for row in rows.values() if peer in row
            )
            for peer in peers
            for ours in OURS
        }
        print(label, {name: round(ratio, 2) for name, ratio in ratios.items()}, flush=True)
        numbers[label] = {"ratios": ratios, "problems": rows}
    return numbers
