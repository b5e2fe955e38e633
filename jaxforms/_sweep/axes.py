"""What a sweep varies: the `over` dictionary, checked and turned into columns of values."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxforms._base.types import Tree
from jaxforms.inputs import is_numeric, is_typed_array, refuse_unknown

PROBLEM_NAMES = "u0", "du0", "args", "t_span", "breakpoints", "jumps"
FORM_NAMES = "kind", "order", "hidden", "output_bias", "local_time"
TRAINER_NAMES = "learning_rate", "epochs", "batch", "incremental"
SOLVE_NAMES = "rtol", "atol", "max_length", "init", "subdomains", "points", "form", "trainer"
NAMES = (*PROBLEM_NAMES, *FORM_NAMES, *TRAINER_NAMES, *SOLVE_NAMES, "seed")
MOST_MEMBERS = 100_000_000


class Column(NamedTuple):
    """The values that one name takes along one axis of the grid."""

    name: str
    axis: int
    values: Any  # a list, or an array with the axis first

    @property
    def field(self) -> str:
        return self.name.split(".")[0]


def read_axes(over: Any) -> tuple[tuple[int, ...], list[Column]]:
    """The shape of the grid, and its columns."""
    if not isinstance(over, Mapping) or not over:
        raise TypeError(f"over must map names to values, like {{'u0': [1, 2, 3]}}; got {over!r}")
    shape, columns = [], []
    for axis, (key, values) in enumerate(over.items()):
        names = key if isinstance(key, tuple) else (key,)
        for name in names:
            field = str(name).split(".")[0]
            refuse_unknown(
                [field if field in PROBLEM_NAMES else str(name)], NAMES, "axis", ValueError
            )
        in_tuple, values = type(values) is tuple, _as_values(values, key)
        split = _split(values, names, in_tuple) if isinstance(key, tuple) else [values]
        columns += [Column(name, axis, own) for name, own in zip(names, split, strict=True)]
        shape.append(len(split[0]))
    used = [column.name for column in columns]
    if len(set(used)) < len(used):
        raise ValueError(f"each name may be on one axis only; got {used}")
    if np.prod(shape, dtype=float) > MOST_MEMBERS:
        raise ValueError(
            f"a sweep has at most {MOST_MEMBERS:,} members, and axes of lengths {shape} multiply "
            "to more. To vary names together, put them in one tuple"
        )
    return tuple(shape), columns


def _as_values(values: Any, key: Any) -> Any:
    if is_numeric(values) and np.ndim(values):
        values = np.array(values)
    elif (
        hasattr(values, "__iter__")
        and not is_numeric(values)
        and not isinstance(values, str | Mapping | set)
    ):
        values = list(values)
    else:
        raise TypeError(f"the axis {key!r} must be a list or an array of values, got {values!r}")
    if not len(values):
        raise ValueError(f"the axis {key!r} is empty: give at least one value")
    return values


def _split(values: Any, names: Sequence[str], in_tuple: bool) -> list[Any]:
    """One column for each name, from a tuple for each member or from a sequence for each name."""
    sample = values[:1] if isinstance(values, np.ndarray) else values
    lengths = {
        len(x) if isinstance(x, Sized) and getattr(x, "ndim", None) != 0 else -1 for x in sample
    }
    as_rows = lengths == {len(names)}
    as_columns = len(values) == len(names) and len(lengths) == 1 and -1 not in lengths
    if as_rows and isinstance(values, np.ndarray):
        return list(values.swapaxes(0, 1))
    if as_rows and (not as_columns or all(type(x) is tuple for x in values)):
        return [list(column) for column in zip(*values, strict=True)]
    if as_columns and (not as_rows or in_tuple):
        return [_as_values(column, name) for column, name in zip(values, names, strict=True)]
    raise ValueError(
        f"the names {names} vary together, and their values "
        f"{'can be read in two ways' if as_rows else 'differ in length'}: give a list with one "
        f"tuple of {len(names)} values for each member, as zip makes them"
    )


def stacked(values: Any, tuples_are_arrays: bool = False) -> Tree | None:
    """The values as one pytree of arrays that lead with the axis; None if they are not alike."""
    if isinstance(values, np.ndarray):
        return values
    if all(type(value) in (int, float) for value in values):
        return np.array(values)

    def is_array(value: Any) -> bool:
        return (tuples_are_arrays or type(value) is list) and is_typed_array(value)

    flat = [jax.tree.flatten(value, is_leaf=is_array) for value in values]
    leaves, tree = flat[0]
    if any(other != tree for _, other in flat) or not all(
        is_numeric(x) or is_array(x) for x in leaves
    ):
        return None
    try:
        arrays = [np.array(column) for column in zip(*(leaves for leaves, _ in flat), strict=True)]
    except ValueError:
        return None
    return tree.unflatten(arrays) if all(map(is_numeric, arrays)) else None
