"""What a sweep varies: the `over` dictionary, checked and turned into columns of values."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxforms._base.capacity import MOST_MEMBERS
from jaxforms._base.types import Tree
from jaxforms._inputs.checks import is_numeric
from jaxforms._inputs.states import is_typed_array
from jaxforms._problem.paths import field_of


class Column(NamedTuple):
    """The values that one name takes along one axis of the grid."""

    name: str
    axis: int
    values: Any  # a list, or a pytree of arrays with the axis first

    @property
    def field(self) -> str:
        return field_of(self.name)


def read_columns(over: Any) -> tuple[tuple[int, ...], list[Column]]:
    """The shape of the grid, and its columns."""
    if not isinstance(over, Mapping) or not over:
        raise TypeError(f"over must map names to values, like {{'u0': [1, 2, 3]}}; got {over!r}")
    axes = [_columns_of_axis(axis, *item) for axis, item in enumerate(over.items())]
    shape = tuple(len(own[0].values) for own in axes)
    columns = [column for own in axes for column in own]
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        raise ValueError(f"each name may be on one axis only; got {names}")
    if np.prod(shape, dtype=float) > MOST_MEMBERS:
        raise ValueError(
            f"a sweep has at most {MOST_MEMBERS:,} members, and axes of lengths {list(shape)} "
            "multiply to more. To vary names together, put them in one tuple"
        )
    return shape, columns


def _columns_of_axis(axis: int, key: Any, given: Any) -> list[Column]:
    values = _as_values(given, key)
    if not isinstance(key, tuple):
        return [Column(name=str(key), axis=axis, values=values)]
    if not key:
        raise ValueError("an axis needs at least one name, got the empty tuple")
    split = _split(values, key, in_tuple=type(given) is tuple)
    return [Column(name=str(x), axis=axis, values=own) for x, own in zip(key, split, strict=True)]


def _as_values(values: Any, key: Any) -> Any:
    is_sequence = hasattr(values, "__iter__") and not isinstance(values, str | Mapping | set)
    if not (np.ndim(values) if is_numeric(values) else is_sequence):
        raise TypeError(f"the axis {key!r} must be a list or an array of values, got {values!r}")
    values = np.array(values) if is_numeric(values) else list(values)
    if not len(values):
        raise ValueError(f"the axis {key!r} is empty: give at least one value")
    return values


def _split(values: Any, names: Sequence[str], in_tuple: bool) -> list[Any]:
    """One column for each name, from a tuple for each member or from a sequence for each name."""
    lengths = set(map(_length, values[:1] if isinstance(values, np.ndarray) else values))
    may_be_rows = lengths == {len(names)}
    may_be_columns = len(values) == len(names) and len(lengths) == 1 and None not in lengths
    if may_be_rows and isinstance(values, np.ndarray):
        return list(values.swapaxes(0, 1))
    if may_be_rows and (not may_be_columns or all(type(x) is tuple for x in values)):
        return [list(column) for column in zip(*values, strict=True)]
    if may_be_columns and (not may_be_rows or in_tuple):
        return [_as_values(column, name) for column, name in zip(values, names, strict=True)]
    raise ValueError(
        f"the names {names} vary together, and their values "
        f"{'can be read in two ways' if may_be_rows else 'differ in length'}: give a list with "
        f"one tuple of {len(names)} values for each member, as zip makes them"
    )


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, Sized) and getattr(value, "ndim", None) != 0 else None


def stacked(values: Any, tuples_are_arrays: bool = False) -> Tree | None:
    """The values as one pytree of arrays that lead with the axis; None if they are not alike."""
    if isinstance(values, np.ndarray):
        return values
    if all(type(value) in (int, float) for value in values):
        return np.array(values)

    def is_array(value: Any) -> bool:
        return (tuples_are_arrays or type(value) is list) and is_typed_array(value)

    rows, trees = zip(*(jax.tree.flatten(x, is_leaf=is_array) for x in values), strict=True)
    if any(tree != trees[0] for tree in trees):
        return None
    if not all(is_numeric(leaf) or is_array(leaf) for leaf in rows[0]):
        return None
    try:
        arrays = [np.array(column) for column in zip(*rows, strict=True)]
    except ValueError:  # their shapes differ
        return None
    return trees[0].unflatten(arrays) if all(map(is_numeric, arrays)) else None
