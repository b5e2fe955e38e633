"""Fig. 7 and Table 4: orders 1 to 3 on 60 subdomains, and the gaps of mTSM at the interfaces."""

from pathlib import Path

import numpy as np

from .figures import against_exact, budget_note, panels, save
from .settings import FORCED, KINDS, budget


def run(quick: bool, out: Path) -> dict:
    epochs, orders = budget(quick), [1, 3] if quick else [1, 2, 3]
    figure, grid = panels(len(orders), 2, sharex=True, sharey=True)
    rows = []
    for column, (kind, label) in zip(grid.T, KINDS.items(), strict=True):
        for axes, order in zip(column, orders, strict=True):
            solution = FORCED.fragmented(epochs, kind, order, 60)
            error, gap = FORCED.error(solution), np.abs(solution.gaps).max()
            rows.append({"kind": kind, "order": order, "error": error, "largest_gap": gap})
            against_exact(axes, solution, f"{label}, m = {order}: mean error {error:.1e}")
        axes.set_xlabel("t")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    save(figure, out, "order", f"Fig. 7; {budget_note(epochs)}")
    return {"epochs": epochs, "rows": rows}
