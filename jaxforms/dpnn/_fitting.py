"""The front door: check the data, scale it, and train one law per output."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxforms._base.progress import progress_bar
from jaxforms.dpnn._data.features import Features, root_mean_square
from jaxforms.dpnn._data.schema import Input, Output, Schema
from jaxforms.dpnn._data.tables import Table, check_same_rows, read_table
from jaxforms.dpnn._data.types import Columns, PerRow, Report
from jaxforms.dpnn._evolution.trainer import Evolution
from jaxforms.dpnn._model.model import Model
from jaxforms.dpnn._model.neuron import Law
from jaxforms.dpnn._model.prediction import in_chunks
from jaxforms.dpnn._search.trainer import Search

# Any two rows lie on a line, so they are no evidence for a law.
MIN_ROWS = 3
# The search holds a fixed number of monomials. With more columns, few products fit among them.
MAX_COLUMNS = 20

# A trainer has two methods: `_features` scales the columns, and `_train` finds one output's law.
Trainer = Search | Evolution


class _Trained(NamedTuple):
    """What training gives for one column of y."""

    law: Law
    doubt: Law | None
    output: Output


def fit(
    X: Any, y: Any, *, trainer: Search | Evolution | None = None, progress: bool | None = None
) -> Model:
    """Find a sum of fractional polynomial terms that gives `y` from `X`.

    Parameters
    ----------
    X : (rows,) or (rows, columns); an array, a list, a data frame or a mapping of columns
        At least 3 rows and at most 20 columns, all finite.
    y : (rows,) or (rows, outputs), of the same kinds
        Each output gets a law of its own. Rows are paired with those of `X` by position.
    trainer
        `Search()` by default. `Evolution(...)` trains the paper's networks in the paper's way.
    progress
        Whether to show a bar. By default one appears after two seconds.

    Examples
    --------
    >>> s = np.array([5.0, 12, 30, 55, 90, 140, 220, 400])
    >>> print(fit({"s": s}, 7 * s / (60 + s)).formula())
    y = 7*s/(60 + s)
    """
    trainer = Search() if trainer is None else trainer
    if not isinstance(trainer, Trainer):
        raise TypeError(f"trainer must be a dpnn.Search() or a dpnn.Evolution(), not {trainer!r}")
    table, targets = read_table(X, "X"), read_table(y, "y")
    _check_size(table, targets)
    features = trainer._features(table.values)

    trained = []
    # Trial laws overflow and divide by zero as a matter of course, and then score badly.
    with progress_bar(len(targets.names), "D-PNN", progress) as bar, np.errstate(all="ignore"):
        for done, (name, values) in enumerate(zip(targets.names, targets.values.T, strict=True)):
            report = partial(_move_bar, bar, done)
            trained.append(_train_output(trainer, features, table.values, name, values, report))

    schema = Schema(
        inputs=tuple(map(_describe_input, table.names, table.values.T, strict=True)),
        outputs=tuple(each.output for each in trained),
        features=features,
        labelled=table.labelled,
        flat_X=table.flat,
        flat_y=targets.flat,
    )
    return Model(
        laws=tuple(each.law for each in trained),
        doubts=tuple(each.doubt for each in trained if each.doubt is not None),
        schema=schema,
    )


def _check_size(X: Table, y: Table) -> None:
    rows, columns = X.values.shape
    check_same_rows(rows, len(y.values))
    if rows < MIN_ROWS:
        raise ValueError(f"too few rows: a fit needs at least {MIN_ROWS}, and X has {rows}")
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"too many columns: X has {columns}, and a fit takes at most {MAX_COLUMNS}. "
            "Keep those that may matter, with one row per measurement"
        )
    if (X.values == X.values[0]).all():
        raise ValueError("no column of X varies, so there is no law to find")


def _train_output(
    trainer: Trainer, features: Features, X: Columns, name: str, y: PerRow, report: Report
) -> _Trained:
    """Train on y scaled to size one, and measure the error in the user's units."""
    scale = root_mean_square(y)
    scaled_y = y / scale
    law, doubt = trainer._train(features, X, scaled_y, report)
    fitted = np.concatenate([law(features.nodes(chunk)) for chunk in in_chunks(X)])
    rmse = scale * float(np.sqrt(np.mean((fitted - scaled_y) ** 2)))
    return _Trained(law=law, doubt=doubt, output=Output(name=name, scale=scale, rmse=rmse))


def _move_bar(bar: Any, outputs_done: int, share_of_next: float) -> None:
    bar.update(outputs_done + share_of_next - bar.n)


def _describe_input(name: str, values: PerRow) -> Input:
    low, median, high = np.quantile(values, [0, 0.5, 1]).tolist()
    return Input(name=name, low=low, median=median, high=high)
