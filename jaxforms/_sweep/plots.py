"""A sweep as a picture."""

from typing import Any

import numpy as np
lazy from matplotlib import colormaps

from jaxforms._solve.plots import MOST_LABELS, axes, components, literal
from jaxforms._sweep.labels import coordinates_of, name_of, texts_of

_MOST_CURVES = 500
_SAMPLES = 400
_LOG_RANGE = 100  # an axis whose values span a larger ratio is logarithmic
_LINE_STYLES = "-", "--", ":", "-."  # of the components


def plot(
    grid: Any, values: Any = None, *, along: str | int = 0, ax: Any = None, **style: Any
) -> Any:
    """Draw the sweep, and return the axes.

    Without `values`: the members against time (at most 500, evenly picked), coloured by the
    axis `along`. With one value for each member, such as an error: their median and range
    against that axis.
    """
    k, ax = grid._axis_index(along), axes(ax)
    if values is None:
        return _plot_members(_thinned(grid), k, ax, style)
    return _plot_values(grid, values, k, ax, style)


def _plot_values(grid: Any, values: Any, k: int, ax: Any, style: dict[str, Any]) -> Any:
    scores = np.ma.masked_invalid(
        np.moveaxis(grid._scores(values), k, 0).reshape(grid.shape[k], -1)
    )
    x = coordinates_of(grid._labels[k])
    if x is None or x.dtype.kind not in "iuf":
        x = np.arange(grid.shape[k])
        if len(x) <= MOST_LABELS:
            ax.set_xticks(x, map(literal, texts_of(grid._labels[k])))
    elif x.min() > 0 and x.max() > _LOG_RANGE * x.min():
        ax.set_xscale("log")
    elif x.dtype.kind != "f":
        ax.locator_params(axis="x", integer=True)
    x, scores = np.sort(x), scores[np.argsort(x)]
    (line,) = ax.plot(x, np.ma.median(scores, 1), **{"marker": "o"} | style)
    ax.fill_between(x, scores.min(1), scores.max(1), color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel=literal(name_of(grid._labels[k])), yscale="log" if scores.min() > 0 else "linear")
    return ax


def _thinned(grid: Any) -> Any:
    """About `_MOST_CURVES` members at most, picked evenly along each axis."""
    share = min(1, _MOST_CURVES / np.prod(grid.shape)) ** (1 / len(grid.shape))
    picks = (np.linspace(0, n - 1, int(np.ceil(n * share))).astype(int) for n in grid.shape)
    return grid[tuple(picks)]


def _plot_members(grid: Any, k: int, ax: Any, style: dict[str, Any]) -> Any:
    if grid.t_eval is None:
        ends = np.stack([grid._outcome.t0, grid._outcome.t1])
        t = np.linspace(ends.min(), ends.max(), _SAMPLES)
        states = grid(t)
    else:
        t, states = grid.t_eval, grid.u_eval
    order, texts = np.argsort(t.ravel()), texts_of(grid._labels[k])
    for j, column in enumerate(components(states, len(grid.shape) + t.ndim).values()):
        for i, curves in enumerate(np.moveaxis(column, k, 0)):
            color = f"C{i}" if len(texts) <= MOST_LABELS else colormaps["viridis"](i / len(texts))
            own = {"color": color, "linewidth": 1, "linestyle": _LINE_STYLES[j % len(_LINE_STYLES)]}
            lines = ax.plot(t.ravel()[order], curves.reshape(-1, t.size).T[order], **own | style)
            if j == 0:
                lines[0].set_label(literal(texts[i]))
    if len(texts) <= MOST_LABELS:
        ax.legend(title=literal(name_of(grid._labels[k])), loc="upper right")
    ax.set(xlabel="t", ylabel="u")
    return ax
