"""Figs. 5 and 6: 1,000 training points on one domain (CNF), and on 100 subdomains (SCNF)."""

from pathlib import Path

import numpy as np

import jaxforms as jf

from .figures import against_exact, budget_note, panels, save
from .settings import FORCED, KINDS, budget


def run(quick: bool, out: Path) -> dict:
    # One epoch of the wide networks costs ten times as much as one on all the subdomains.
    epochs, wide_epochs = budget(quick), budget(quick, cut=10_000)
    setting, errors = FORCED._replace(incremental=False), {}
    figure, grid = panels(2, 2, sharex=True, sharey=True)
    for row, (kind, label) in zip(grid, KINDS.items(), strict=True):
        for axes, (start, init) in zip(row, setting.starts.items(), strict=True):
            wide = setting.options(wide_epochs, kind, order=3, hidden=100)
            whole = jf.solve(setting.problem, **wide | {"points": 1000, "init": init})
            split = setting.fragmented(epochs, kind, 3, 100, start)
            name = f"{label}, {start} start"
            errors[name] = {
                "cnf": setting.error(whole, 1000),
                "scnf": setting.error(split),
                "scnf_at_cnf_epochs": setting.error(
                    setting.fragmented(wide_epochs, kind, 3, 100, start)
                ),
            }
            against_exact(axes, split, name)
            whole.plot(axes, color="C3", label="one domain")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    title = f"Figs. 5 and 6. Subdomains: {budget_note(epochs)}\nOne domain: "
    save(figure, out, "fragmentation", title + budget_note(wide_epochs))
    zero = np.abs(setting.exact(np.linspace(*setting.problem.t_span, 1000))).mean()
    return {"epochs": epochs, "cnf_epochs": wide_epochs, "errors": errors, "error_of_zero": zero}
