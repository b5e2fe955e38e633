"""What the figures share: their layout, and the note on their budget."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jaxforms as jf

from .settings import FORCED, ORDERS, PAPER_EPOCHS


def panels(rows: int, columns: int, **options: Any) -> tuple[Figure, Any]:
    size = min(4.2 * columns + 1, 9), 2.1 * rows + 1
    return plt.subplots(rows, columns, figsize=size, layout="constrained", **options)


def by_order_and_start(
    x: Any, errors: dict[str, np.ndarray], orders: list[int] = ORDERS, **labels: str
) -> Figure:
    """A row for each start and a column for each entry of `errors`: (starts, orders, len(x))."""
    figure, grid = panels(2, len(errors), sharex=True, sharey=True)
    for column, (name, values) in zip(grid.T, errors.items(), strict=True):
        for axes, start, lines in zip(column, FORCED.starts, values, strict=True):
            for order, line in zip(orders, lines, strict=True):
                axes.semilogy(x, line, color=f"C{order - 1}", label=f"m = {order}")
            if axes in grid[:, 0]:
                axes.set_ylabel(f"mean error, {start} start")
        column[0].set_title(name, fontsize="medium")
        column[-1].set(**labels)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(orders))
    return figure


def against_exact(axes: Axes, solution: jf.Solution, title: str) -> None:
    """A solution of Eq. 19 on top of the exact one."""
    t = np.linspace(*FORCED.problem.t_span, 1500)
    axes.plot(t, FORCED.exact(t), color="C1", linewidth=2, label="exact")
    axes.plot(t, solution(t), color="black", linewidth=0.7, label="neural form")
    axes.set(ylim=(-2.5, 2.5))
    axes.set_title(title, fontsize="medium")


def budget_note(epochs: int) -> str:
    if epochs == PAPER_EPOCHS:
        return f"{epochs:,} epochs, as in the paper"
    return f"budget cut: {epochs:,} epochs for the paper's {PAPER_EPOCHS:,}"


def save(figure: Figure, out: Path, name: str, title: str) -> None:
    figure.suptitle(title, fontsize="medium")
    figure.savefig(out / f"forms-{name}.png", dpi=80)
    plt.close(figure)
