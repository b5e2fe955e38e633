"""A sweep as a picture, and as an xarray dataset."""

from typing import Any

import jax
import numpy as np

from jaxforms.plots import MOST_LABELS, axes, components, literal
from jaxforms.sweeps.labels import coordinates_of, name_of, texts_of

MOST_CURVES = 500
SAMPLES = 400


def plot(
    grid: Any, values: Any = None, *, along: str | int = 0, ax: Any = None, **style: Any
) -> Any:
    """Draw the sweep, and return the axes.

    Without `values`: the members against time (at most 500, evenly picked), coloured by the
    axis `along`. With one value for each member, such as an error: their median and range
    against that axis.
    """
    k, ax = grid.axis_index(along), axes(ax)
    if values is None:
        return _plot_members(grid, k, ax, style)
    scores = np.ma.masked_invalid(np.moveaxis(grid.scores(values), k, 0).reshape(grid.shape[k], -1))
    x = coordinates_of(grid.labels[k])
    if x is None or x.dtype.kind not in "iuf":
        x = np.arange(grid.shape[k])
        if len(x) <= MOST_LABELS:
            ax.set_xticks(x, map(literal, texts_of(grid.labels[k])))
    elif x.min() > 0 and x.max() > 100 * x.min():
        ax.set_xscale("log")
    elif x.dtype.kind != "f":
        ax.locator_params(axis="x", integer=True)
    x, scores = np.sort(x), scores[np.argsort(x)]
    (line,) = ax.plot(x, np.ma.median(scores, 1), **{"marker": "o"} | style)
    ax.fill_between(x, scores.min(1), scores.max(1), color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel=literal(name_of(grid.labels[k])), yscale="log" if scores.min() > 0 else "linear")
    return ax


def _plot_members(grid: Any, k: int, ax: Any, style: dict[str, Any]) -> Any:
    from matplotlib import colormaps

    shrink = min(1, MOST_CURVES / np.prod(grid.shape)) ** (1 / len(grid.shape))
    grid = grid[
        tuple(np.linspace(0, n - 1, int(np.ceil(n * shrink))).astype(int) for n in grid.shape)
    ]
    if grid.t_eval is None:
        ends = np.stack([grid.head.t0, grid.head.t1])
        t = np.linspace(ends.min(), ends.max(), SAMPLES)
        states = grid(t)
    else:
        t, states = grid.t_eval, grid.u_eval
    order, texts = np.argsort(t.ravel()), texts_of(grid.labels[k])
    for j, column in enumerate(components(states, len(grid.shape) + t.ndim).values()):
        for i, curves in enumerate(np.moveaxis(column, k, 0)):
            color = f"C{i}" if len(texts) <= MOST_LABELS else colormaps["viridis"](i / len(texts))
            own = {"color": color, "linewidth": 1, "linestyle": ("-", "--", ":", "-.")[j % 4]}
            lines = ax.plot(t.ravel()[order], curves.reshape(-1, t.size).T[order], **own | style)
            if j == 0:
                lines[0].set_label(literal(texts[i]))
    if len(texts) <= MOST_LABELS:
        ax.legend(title=literal(name_of(grid.labels[k])), loc="upper right")
    ax.set(xlabel="t", ylabel="u")
    return ax


def to_xarray(grid: Any, t: Any = None) -> Any:
    """An `xarray.Dataset` of the outcomes, and of the states at `t` or `t_eval` if there are any.

    It needs the extra ``jaxforms[xarray]``.
    """
    import xarray

    dims = [next(iter(axis)) if len(axis) == 1 else "_".join(axis) for axis in grid.labels]
    coords = {}
    for dim, axis in zip(dims, grid.labels, strict=True):
        for name, values in axis.items():
            own = [f"{name}_dim_{i}" for i in range(values.ndim - 1)]
            coords[f"{name}_values" if own else name] = [dim, *own], values
    names = "success", "status", "t_end", "cost"
    variables = {name: (dims, getattr(grid, name)) for name in names}

    def add(symbol: str, states: Any, lead: list[str]) -> None:
        for path, leaf in jax.tree.leaves_with_path(states):
            suffix = "_" + jax.tree_util.keystr(path, simple=True, separator="_") if path else ""
            own = [f"u{suffix}_dim_{i}" for i in range(leaf.ndim - len(lead))]
            variables[symbol + suffix] = lead + own, leaf

    add("u_end", grid.u_end, dims)
    if t is not None or grid.t_eval is not None:
        times = np.asarray(grid.t_eval if t is None else t)
        time_dims = ["t"] if times.ndim == 1 else [f"t_dim_{i}" for i in range(times.ndim)]
        coords["t"] = time_dims, times
        add("u", grid.u_eval if t is None else grid(times), dims + time_dims)
    return xarray.Dataset(variables, coords)
