"""The parity plot and the extrapolation plot."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float
lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from jaxforms.dpnn._data.schema import Input, Schema
from jaxforms.dpnn._data.tables import check_same_rows, read_table
from jaxforms.dpnn._data.types import AnyArray, Columns, PerRow

# Four panels of this size, in inches, and a margin for the labels fill a notebook's width.
PANELS_PER_ROW = 4
PANEL_WIDTH, PANEL_HEIGHT, MARGIN = 3.2, 3.4, 1.0
# A curve has about one point for each pixel of its panel.
CURVE_POINTS = 300
# More markers than this are drawn as an image, which keeps a vector file small.
MAX_VECTOR_MARKERS = 1000

Function = Callable[[Columns], Any]


def parity(schema: Schema, predictions: Float[AnyArray, "..."], y: Any) -> Figure:
    """Predicted against measured values, one panel per output."""
    names = [output.name for output in schema.outputs]
    predicted = np.asarray(predictions).reshape(-1, len(names))
    measured = _measured(y, names, rows=len(predicted))
    figure, panels = _panels(len(names))
    for axes, name, across, up in zip(panels, names, measured.T, predicted.T, strict=True):
        ends = [min(across.min(), up.min()), max(across.max(), up.max())]
        axes.plot(ends, ends, color="0.6", linewidth=1)
        axes.plot(across, up, ".", rasterized=len(across) > MAX_VECTOR_MARKERS)
        _label(axes, f"measured {name}", f"predicted {name}")
    return figure


def _measured(y: Any, names: list[str], rows: int) -> Columns:
    """The model's outputs among the columns of `y`: by name if all are there, else by position."""
    table = read_table(y, "y")
    check_same_rows(rows, len(table.values))
    if set(names) <= set(table.names):
        return table.values[:, [table.names.index(name) for name in names]]
    if len(table.names) != len(names):
        raise ValueError(f"y must have the model's outputs {names}, not {list(table.names)}")
    return table.values


def extrapolation(
    schema: Schema,
    reach: float,
    *,
    predict: Function,
    spread: Function | None,
    truth: Function | None,
) -> Figure:
    """Each output along each input that varies, with the other inputs at their medians."""
    if not 1 <= reach < math.inf:
        raise ValueError(f"reach counts training ranges and must be at least 1, not {reach}")
    inputs, outputs = schema.inputs, schema.outputs
    varying = [i for i, column in enumerate(inputs) if column.high > column.low]
    figure, panels = _panels(len(varying) * len(outputs))

    def curves(function: Function, X: Columns) -> Float[np.ndarray, "outputs rows"]:
        return np.asarray(function(X)).reshape(len(X), len(outputs)).T

    for place, i in enumerate(varying):
        x = _axis_values(inputs[i].low, inputs[i].high, reach)
        X = np.tile([column.median for column in inputs], (len(x), 1))
        X[:, i] = x
        predicted = curves(predict, X)
        spreads = None if spread is None else curves(spread, X)
        truths = None if truth is None else curves(truth, X)
        for k, output in enumerate(outputs):
            axes = panels[k * len(varying) + place]
            _draw_law(
                axes,
                inputs[i],
                x,
                predicted[k],
                spread=None if spreads is None else spreads[k],
                truth=None if truths is None else truths[k],
            )
            _label(axes, inputs[i].name, output.name)
    panels[0].legend(fontsize="small")
    return figure


def _draw_law(
    axes: Axes, column: Input, x: PerRow, y: PerRow, spread: PerRow | None, truth: PerRow | None
) -> None:
    axes.axvspan(column.low, column.high, color="0.92", label="training range")
    axes.plot(x, y, label="D-PNN")
    if truth is not None:
        axes.plot(x, truth, "k--", linewidth=1, label="truth")
    if spread is not None:
        axes.fill_between(x, y - 2 * spread, y + 2 * spread, alpha=0.3, label="2 × spread")


def _axis_values(low: float, high: float, reach: float) -> PerRow:
    """Values around the training range, which stay on the data's side of zero."""
    extra = (reach - 1) * (high - low)
    if low >= 0:
        return np.linspace(max(low - extra / 2, low / 2), high + extra, CURVE_POINTS)
    if high <= 0:
        return -_axis_values(-high, -low, reach)
    return np.linspace(low - extra / 2, high + extra / 2, CURVE_POINTS)


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = min(count, PANELS_PER_ROW)
    rows = math.ceil(count / columns)
    size = (MARGIN + PANEL_WIDTH * columns, PANEL_HEIGHT * rows)
    figure = plt.figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _label(axes: Axes, x: str, y: str) -> None:
    # A dollar sign in a column's name is not the start of a formula.
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)
