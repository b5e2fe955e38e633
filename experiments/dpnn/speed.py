"""The processor time of a D-PNN fit: typical, on the first call, and against the number of rows."""

import subprocess
import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from jaxforms import dpnn

from .figures import save
from .laws import HELD_OUT, NINE, NOISE, Case

FIRST_CALL = """
import time
import numpy as np
from jaxforms import dpnn
rng = np.random.default_rng(0)
X = rng.uniform(10, 400, (24, 3))
y = X[:, 0] * X[:, 1] / X[:, 2] * rng.normal(1, 0.01, 24)
dpnn.fit(X, y, progress=False)(X).block_until_ready()
print(time.process_time())
"""


def seconds(case: Case, noise: float) -> float:
    X, y = case.training(0, noise)
    start = time.process_time()
    dpnn.fit(X, y, progress=False)
    return time.process_time() - start


def run(quick: bool, out: Path) -> dict:
    first = subprocess.check_output(
        [sys.executable, "-c", FIRST_CALL], cwd=Path(__file__).parents[2]
    )
    results: dict = {"new_process_import_fit_predict": float(first)}
    for name, noise in (("clean", 0.0), ("noisy", NOISE)):
        times = [seconds(case, noise) for case in (NINE[-1:] if quick else NINE + HELD_OUT)]
        results[name] = {"median": float(np.median(times)), "longest": max(times)}

    rows = [24, 2000] if quick else [24, 100, 1000, 10_000, 100_000]
    figure, axes = plt.subplots(figsize=(5, 3), layout="constrained")
    for columns in [3] if quick else [3, 10]:
        times = [seconds(Case("a*b/(a + c)", columns, rows=n), NOISE) for n in rows]
        results[f"{columns}_columns_by_rows"] = dict(zip(map(str, rows), times, strict=True))
        axes.semilogx(rows, times, "o-", label=f"{columns} columns")
    axes.set(xlabel="rows", ylabel="processor seconds per noisy fit", ylim=0)
    axes.legend()
    save(figure, out, "speed")
    return results
