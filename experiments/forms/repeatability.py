"""Table 1: five runs of mTSM of order 2 from the constant start, and five from random ones."""

from dataclasses import replace
from pathlib import Path

import jaxforms as jf

from .figures import budget_note, panels, save
from .settings import DECAY, budget


def run(quick: bool, out: Path) -> dict:
    epochs, runs = budget(quick), range(1, 6)
    starts = {
        "constant": [DECAY.starts["constant"] for _ in runs],
        "random": [replace(DECAY.starts["random"], seed=seed) for seed in runs],
    }
    options = DECAY.options(epochs, "mtsm", "single", order=2)
    errors = {
        name: [DECAY.error(jf.solve(DECAY.problem, **options | {"init": init})) for init in inits]
        for name, inits in starts.items()
    }

    figure, axes = panels(1, 1)
    for name, values in errors.items():
        axes.semilogy(runs, values, "o", label=f"{name} start")
    axes.set(xlabel="run", xticks=runs, ylabel="mean error")
    axes.legend()
    save(figure, out, "repeatability", f"Table 1; {budget_note(epochs)}")
    return {"epochs": epochs} | errors
