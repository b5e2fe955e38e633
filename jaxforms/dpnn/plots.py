"""The parity plot and the extrapolation plot."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .schema import Input
from .tables import check_lengths, read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .model import Model

PANELS_PER_ROW = 4


def _panels(count: int) -> tuple["Figure", list[Any]]:
    import matplotlib.pyplot as plt

    columns = min(count, PANELS_PER_ROW)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(1 + 3.2 * columns, 3.4 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _label(axes: Any, x: str, y: str) -> None:
    # A dollar sign in a column's name is not the start of a formula.
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)


def parity(model: "Model", X: Any, y: Any) -> "Figure":
    names = [output.name for output in model.schema.outputs]
    predicted, table = np.asarray(model(X)).reshape(-1, len(names)), read_table(y, "y")
    check_lengths(len(predicted), len(table.values))
    measured = table.values
    if set(names) <= set(table.names):
        measured = measured[:, [table.names.index(name) for name in names]]
    elif len(table.names) != len(names):
        raise ValueError(f"y must have the model's outputs {names}, not {list(table.names)}")
    figure, panels = _panels(len(names))
    for axes, name, seen, said in zip(panels, names, measured.T, predicted.T, strict=True):
        ends = [min(seen.min(), said.min()), max(seen.max(), said.max())]
        axes.plot(ends, ends, color="0.6", linewidth=1)
        axes.plot(seen, said, ".", rasterized=len(seen) > 1000)
        _label(axes, f"measured {name}", f"predicted {name}")
    return figure


def _axis(column: Input, reach: float) -> np.ndarray:
    """Values around the training range, which stay on the data's side of zero."""
    extra = (reach - 1) * (column.high - column.low)
    if column.low >= 0:
        return np.linspace(max(column.low - extra / 2, column.low / 2), column.high + extra, 300)
    if column.high <= 0:
        return -_axis(Input("", -column.high, 0.0, -column.low), reach)
    return np.linspace(column.low - extra / 2, column.high + extra / 2, 300)


def extrapolation(model: "Model", reach: float, truth: Callable | None) -> "Figure":
    if not 1 <= reach < math.inf:
        raise ValueError(f"reach counts training ranges and must be at least 1, not {reach}")
    inputs, outputs = model.schema.inputs, model.schema.outputs
    varying = [i for i, column in enumerate(inputs) if column.high > column.low]
    figure, panels = _panels(len(varying) * len(outputs))
    for place, i in enumerate(varying):
        X = np.tile([column.median for column in inputs], (300, 1))
        X[:, i] = x = _axis(inputs[i], reach)
        predicted, spread, true = (
            None if f is None else np.asarray(f(X)).reshape(len(X), len(outputs))
            for f in (model, model.spread if model.doubts else None, truth)
        )
        assert predicted is not None
        for k, output in enumerate(outputs):
            axes, y = panels[k * len(varying) + place], predicted[:, k]
            axes.axvspan(inputs[i].low, inputs[i].high, color="0.92", label="training range")
            axes.plot(x, y, label="D-PNN")
            if true is not None:
                axes.plot(x, true[:, k], "k--", linewidth=1, label="truth")
            if spread is not None:
                band = 2 * spread[:, k]
                axes.fill_between(x, y - band, y + band, alpha=0.3, label="2 × spread")
            _label(axes, inputs[i].name, output.name)
    panels[0].legend(fontsize="small")
    return figure
