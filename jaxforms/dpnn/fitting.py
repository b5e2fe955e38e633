"""The front door: check the data, scale it, and train one law per output."""

from typing import Any

import numpy as np

from .._base.archive import Archive
from .._base.progress import progress_bar
from . import storage
from .evolution import Evolution
from .features import root_mean_square
from .model import Model
from .schema import Input, Output, Schema
from .search import Search
from .tables import Table, check_lengths, read_table

MIN_ROWS = 3
MAX_COLUMNS = 20


def _check_size(X: Table, y: Table) -> None:
    rows, columns = X.values.shape
    check_lengths(rows, len(y.values))
    if rows < MIN_ROWS:
        raise ValueError(f"too few rows: a fit needs at least {MIN_ROWS}, and X has {rows}")
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"too many columns: X has {columns}, and a fit takes at most {MAX_COLUMNS}. "
            "Keep those that may matter, with one row per measurement"
        )
    if (X.values == X.values[0]).all():
        raise ValueError("no column of X varies, so there is no law to find")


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
    if not isinstance(trainer, Search | Evolution):
        raise TypeError(f"trainer must be a dpnn.Search() or a dpnn.Evolution(), not {trainer!r}")
    table, targets = read_table(X, "X"), read_table(y, "y")
    _check_size(table, targets)
    features = trainer.features(table.values)

    laws, doubts, outputs = [], [], []
    # Trial laws overflow and divide by zero as a matter of course, and then score badly.
    with progress_bar(len(targets.names), "D-PNN", progress) as bar, np.errstate(all="ignore"):
        for done, (name, values) in enumerate(zip(targets.names, targets.values.T, strict=True)):
            scale = root_mean_square(values)
            law, doubt = trainer.train(
                features,
                table.values,
                values / scale,
                lambda share, done=done: bar.update(done + share - bar.n),  # type: ignore[misc]
            )
            chunks = np.array_split(table.values, 1 + len(values) // 4096)
            fitted = np.concatenate([law(features.nodes(chunk)) for chunk in chunks])
            rmse = scale * float(np.sqrt(np.mean((fitted - values / scale) ** 2)))
            laws.append(law)
            doubts += [] if doubt is None else [doubt]
            outputs.append(Output(name, scale, rmse))

    inputs = tuple(
        Input(name, *np.quantile(values, [0, 0.5, 1]).tolist())
        for name, values in zip(table.names, table.values.T, strict=True)
    )
    schema = Schema(inputs, tuple(outputs), features, table.labelled, table.flat, targets.flat)
    return Model(tuple(laws), tuple(doubts), schema)


def from_archive(archive: Archive) -> Model:
    """The model in a file's contents, or `ValueError` if they are inconsistent."""
    return Model(*storage.restore(archive))
