"""Air pressure at LaGuardia six hours ahead: the D-PNN, linear regression and persistence."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from jaxforms import dpnn

from .figures import save

# From the weather table of nycflights13 (CC0); the file's first lines give the credit.
DATA = Path(__file__).with_name("pressure.csv.gz")
AIRPORTS = ("EWR", "JFK", "LGA")
LAG, LEAD = 3, 6
FIRST_HALF = 181 * 24
SAMPLES = 200


def table() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All airports now and `LAG` hours ago, the target, and which rows are of January-June."""
    hourly = np.genfromtxt(DATA, delimiter=",", skip_header=4)
    now = np.arange(LAG, len(hourly) - LEAD)
    X, y = np.hstack([hourly[now], hourly[now - LAG]]), hourly[now + LEAD, 2]
    complete = np.isfinite(X).all(1) & np.isfinite(y)
    return X[complete], y[complete], now[complete] < FIRST_HALF


def run(quick: bool, out: Path) -> dict:
    X, y, early = table()
    names = [*AIRPORTS, *(f"{airport}_before" for airport in AIRPORTS)]
    design = np.column_stack([np.ones(len(X)), X])
    errors: dict[str, list[float]] = {"D-PNN": [], "linear regression": [], "persistence": []}
    formulas = []
    for seed in range(1 if quick else 10):
        rows = np.random.default_rng(seed).choice(np.flatnonzero(early), SAMPLES, replace=False)
        model = dpnn.fit(dict(zip(names, X[rows].T, strict=True)), y[rows], progress=False)
        formulas.append(model.formula(4))
        linear = design @ np.linalg.lstsq(design[rows], y[rows])[0]
        for values, forecast in zip(errors.values(), (model(X), linear, X[:, 2]), strict=True):
            values.append(float(np.sqrt(np.mean((forecast - y)[~early] ** 2))))

    figure, axes = plt.subplots(figsize=(5, 2.2), layout="constrained")
    for name, values in errors.items():
        axes.plot(values, [name] * len(values), "o", alpha=0.6)
    axes.set(xlabel="RMSE on July-December (hPa), one dot per training sample", ymargin=0.3)
    save(figure, out, "pressure")
    medians = {name: float(np.median(values)) for name, values in errors.items()}
    return {"median_rmse": medians, "rmse": errors, "formulas": formulas}
