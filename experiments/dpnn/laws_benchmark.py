"""Nine laws, far outside the training range: the D-PNN beside a sigmoid network."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from jaxforms import dpnn

from .figures import save
from .laws import NINE, NOISE, Case
from .sigmoid import train_sigmoid


def measure(case: Case, seeds: int, starts: int) -> dict[str, float]:
    clean, noisy, rival_far, rival_inside = [], [], [], []
    for seed in range(seeds):
        clean.append(case.error(dpnn.fit(*case.training(seed), progress=False), case.far()))
        X, y = case.training(seed, NOISE)
        noisy.append(case.error(dpnn.fit(X, y, progress=False), case.far()))
        rival = train_sigmoid(X, y, starts)
        rival_far.append(case.error(rival, case.far()))
        rival_inside.append(case.error(rival, case.inside()))
    return {
        "clean_worst": max(clean),
        "noisy_median": float(np.median(noisy)),
        "noisy_worst": max(noisy),
        "sigmoid_median": float(np.median(rival_far)),
        "sigmoid_inside_median": float(np.median(rival_inside)),
    }


def run(quick: bool, out: Path) -> dict:
    cases, seeds, starts = (NINE[::4], 1, 1) if quick else (NINE, 7, 3)
    results = {case.formula: measure(case, seeds, starts) for case in cases}
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for key, label in (("noisy_median", "D-PNN"), ("sigmoid_median", "sigmoid network")):
        axes.plot([100 * row[key] for row in results.values()], list(results), "o", label=label)
    axes.set(xscale="log", xlabel=f"error far out (%), 1% noise, median of {seeds} seeds")
    axes.invert_yaxis()
    axes.grid(axis="y", color="0.9")
    figure.legend(loc="outside upper center", ncols=2)
    save(figure, out, "laws")
    return results
