"""Arrays, lists, mappings and data frames, turned into checked tables of numbers.

Throughout, `role` is "X" or "y". It names the argument in messages, and columns that have no name.
"""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxforms.dpnn._data.types import Columns

# NumPy's kinds for Booleans, integers, floats, and objects, which may turn out to be numbers.
REAL_KINDS = "biufO"


class Table(NamedTuple):
    """Finite numbers in named columns."""

    values: Columns
    names: tuple[str, ...]
    labelled: bool  # whether the names are the user's
    flat: bool  # whether it came as one dimension


def read_table(data: Any, role: str) -> Table:
    """Read measurements, all of which must be finite."""
    columns = labelled_columns(data, role)
    table = _from_array(data, role) if columns is None else _from_columns(columns, role)
    _check_finite(table, role)
    return table


def _from_columns(columns: dict[str, Any], role: str) -> Table:
    arrays = [numbers(column, f"column {name!r} of {role}") for name, column in columns.items()]
    if len({array.shape for array in arrays}) != 1 or arrays[0].ndim != 1:
        raise ValueError(f"{role} needs one or more columns, all 1-D and of the same length")
    return Table(values=np.column_stack(arrays), names=tuple(columns), labelled=True, flat=False)


def _from_array(data: Any, role: str) -> Table:
    values = numbers(data, role)
    if values.ndim == 1:
        # A pandas series may carry a name.
        label = getattr(data, "name", None)
        name = role.lower() if label is None else column_name(label, role)
        return Table(values=values[:, None], names=(name,), labelled=label is not None, flat=True)
    if values.ndim == 2 and values.shape[1]:
        names = tuple(f"{role.lower()}{i + 1}" for i in range(values.shape[1]))
        return Table(values=values, names=names, labelled=False, flat=False)
    raise ValueError(f"{role} must have shape (rows,) or (rows, columns), not {values.shape}")


def _check_finite(table: Table, role: str) -> None:
    bad = np.argwhere(~np.isfinite(table.values))
    if len(bad):
        row, column = bad[0]
        raise ValueError(
            f"{role} has {len(bad)} non-finite value(s), the first {table.values[row, column]} in "
            f"row {row} of column {table.names[column]!r}: drop or fill those rows"
        )


def labelled_columns(data: Any, role: str) -> dict[str, Any] | None:
    """The columns of a data frame or a mapping by name; None for anything else."""
    if not (isinstance(data, Mapping) or hasattr(data, "columns")):
        return None
    labels = list(data if isinstance(data, Mapping) else data.columns)
    names = [column_name(label, role) for label in labels]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"{role} has more than one column named {repeated[0]!r}")
    return {name: data[label] for name, label in zip(names, labels, strict=True)}


def column_name(label: Any, role: str) -> str:
    """A label as text. A bare number gets a letter, or it would read as a coefficient."""
    return f"{role.lower()}{label}" if isinstance(label, Integral) else str(label)


def numbers(data: Any, what: str) -> Float[np.ndarray, "..."]:
    """`data` as float64, with NaN where it is masked. `what` names it in a message."""
    try:
        array = data if np.ma.isMaskedArray(data) else np.asarray(data)
        if array.dtype.kind not in REAL_KINDS:
            raise TypeError(f"its type is {array.dtype}")
        return np.ma.filled(array.astype(float), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold real numbers, in rows of one length: {error}") from None


def check_same_rows(rows_of_X: int, rows_of_y: int) -> None:
    if rows_of_y != rows_of_X:
        raise ValueError(
            "X and y must have the same number of rows, "
            f"but X has {rows_of_X} and y has {rows_of_y}"
        )
