"""Table 3: one network on one domain, with neurons and points in proportion to its length."""

from pathlib import Path

import numpy as np

import jaxforms as jf

from .figures import budget_note, panels, save
from .settings import FORCED, budget


def run(quick: bool, out: Path) -> dict:
    epochs, ends = budget(quick), [1] if quick else [1, 2, 3, 4]
    setting, rows = FORCED._replace(incremental=False), []
    for end in ends:
        # The paper's prose gives one row: 50 neurons and 75 points on [0, 3].
        hidden, points = round(50 * end / 3), 25 * end
        problem = setting.problem.replace(t_span=(0, end))
        options = setting.options(epochs, order=1, hidden=hidden)
        options |= {"points": points, "init": setting.starts["random"]}
        errors = setting.errors(jf.sweep(problem, {"seed": np.arange(10)}, **options), points)
        rows.append(
            {"end": end, "hidden": hidden, "points": points, "mean": errors.mean(), "all": errors}
        )

    figure, axes = panels(1, 1)
    axes.semilogy(ends, [row["all"] for row in rows], ".", color="0.6")
    axes.semilogy(ends, [row["mean"] for row in rows], "o-", label="mean of ten random starts")
    axes.set(xlabel="end of the domain", xticks=ends, ylabel="mean error")
    axes.legend()
    save(figure, out, "one-network", f"Table 3; {budget_note(epochs)}")
    return {"epochs": epochs, "rows": rows}
