"""Where the D-PNN loses: oscillating functions, beside a Gaussian process."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from jaxforms import dpnn

from .figures import save
from .laws import NOISE, Case

CASES = [Case("2 + sin(2*a)", 1, 0.5, 10, 40), Case("2 + sin(a)*sin(b)", 2, 0.5, 6, 60)]


def run(quick: bool, out: Path) -> dict:
    figure, axes = plt.subplots(figsize=(6, 3), layout="constrained")
    results = {}
    for case in CASES[:1] if quick else CASES:
        errors: dict[str, list[float]] = {"D-PNN": [], "Gaussian process": []}
        for seed in range(1 if quick else 5):
            X, y = case.training(seed, NOISE)
            process = GaussianProcessRegressor(1.0 * RBF() + WhiteKernel(1e-2), normalize_y=True)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                process.fit(X, y)
            for name, predict in zip(
                errors, (dpnn.fit(X, y, progress=False), process.predict), strict=True
            ):
                errors[name].append(case.error(predict, case.inside()))
                if case.columns == 1 and seed == 0:
                    line = np.sort(case.inside(), 0)
                    axes.plot(line, predict(line), label=name)
                    axes.plot(X, y, "k.")
        results[case.formula] = {name: float(np.median(e)) for name, e in errors.items()}
    axes.set(xlabel="a", ylabel=CASES[0].formula)
    axes.legend()
    save(figure, out, "oscillation")
    return results
