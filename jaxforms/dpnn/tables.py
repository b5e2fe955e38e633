"""Arrays, lists, mappings and data frames, turned into checked tables of numbers."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np


class Table(NamedTuple):
    values: np.ndarray  # (rows, columns)
    names: tuple[str, ...]
    labelled: bool  # whether the names are the user's
    flat: bool  # whether it came as one dimension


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
    """A bare number would read as a coefficient in the formula."""
    return f"{role.lower()}{label}" if isinstance(label, Integral) else str(label)


def numbers(data: Any, what: str) -> np.ndarray:
    """`data` as float64, with NaN where it is masked."""
    try:
        array = data if np.ma.isMaskedArray(data) else np.asarray(data)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.ma.filled(array.astype(float), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold real numbers, in rows of one length: {error}") from None


def read_table(data: Any, role: str) -> Table:
    """Read training data. `role` is "X" or "y"; every value must be finite."""
    if (columns := labelled_columns(data, role)) is not None:
        arrays = [numbers(v, f"column {name!r} of {role}") for name, v in columns.items()]
        if len({array.shape for array in arrays}) != 1 or arrays[0].ndim != 1:
            raise ValueError(f"{role} needs one or more columns, all 1-D and of the same length")
        table = Table(np.column_stack(arrays), tuple(columns), True, False)
    else:
        values = numbers(data, role)
        if values.ndim == 1:
            label = getattr(data, "name", None)
            name = role.lower() if label is None else column_name(label, role)
            table = Table(values[:, None], (name,), label is not None, True)
        elif values.ndim == 2 and values.shape[1]:
            names = tuple(f"{role.lower()}{i + 1}" for i in range(values.shape[1]))
            table = Table(values, names, False, False)
        else:
            raise ValueError(
                f"{role} must have shape (rows,) or (rows, columns), not {values.shape}"
            )
    if (bad := np.argwhere(~np.isfinite(table.values))).size:
        row, column = bad[0]
        raise ValueError(
            f"{role} has {len(bad)} non-finite value(s), the first {table.values[row, column]} in "
            f"row {row} of column {table.names[column]!r}: drop or fill those rows"
        )
    return table


def check_lengths(X: int, y: int) -> None:
    if y != X:
        raise ValueError(f"X and y must have the same number of rows, but X has {X} and y has {y}")


def check_count(name: str, value: Any, least: int, most: float = np.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        limits = f"at least {least}" if most == np.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number, {limits}, not {value!r}")
