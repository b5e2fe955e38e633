"""The names and values of a grid's axes, in a form that can be saved and shown."""

from typing import Any

import jax
import numpy as np

from jaxforms._inputs.checks import is_key
from jaxforms._sweep.columns import Column, stacked

# Of one axis: the names that vary along it, each with a label for each position.
Labels = dict[str, np.ndarray]


def label_axes(columns: list[Column]) -> list[Labels]:
    axes: dict[int, Labels] = {}
    for column in columns:
        table = stacked(column.values, tuples_are_arrays=True)
        if not isinstance(table, np.ndarray):
            table = np.array([_text(value) for value in column.values])
        axes.setdefault(column.axis, {})[column.name] = table
    return list(axes.values())


def _text(value: Any) -> str:
    text = getattr(value, "__name__", None) or str(value)
    # JAX prints a random key on two lines, with its type.
    for key in filter(is_key, jax.tree.leaves(value)):
        text = text.replace(repr(key), f"key{jax.random.key_data(key).tolist()}")
    return text


def name_of(axis: Labels) -> str:
    return ", ".join(axis)


def texts_of(axis: Labels) -> list[str]:
    return [", ".join(map(str, values)) for values in zip(*axis.values(), strict=True)]


def coordinates_of(axis: Labels) -> np.ndarray | None:
    """The axis as one plain value for each position, if it is that simple."""
    labels, *others = axis.values()
    return labels if labels.ndim == 1 and not others else None
