"""What a model remembers of its data, and how it reads new points in the same way."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .features import Features
from .neuron import Array
from .tables import column_name, labelled_columns, numbers


class Input(NamedTuple):
    name: str
    low: float
    median: float
    high: float


class Output(NamedTuple):
    name: str
    scale: float
    rmse: float


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    features: Features
    labelled: bool  # whether the inputs carry the user's names
    flat_X: bool  # whether X had one dimension
    flat_y: bool

    def points(self, X: Any) -> Array:
        """`X` as floats of shape (..., inputs): a JAX array if it holds any, or else NumPy's."""
        names = [column.name for column in self.inputs]
        columns = labelled_columns(X, "X")
        if columns is None and self.labelled and hasattr(X, "index") and hasattr(X, "items"):
            # A series is a row of a frame if its index holds the names, or else a column.
            row = {column_name(label, "X"): value for label, value in X.items()}
            columns = row if len(names) > 1 or names[0] in row else None
        if columns is not None:
            arrays = self._select(columns)
            xp = jnp if _holds_jax(arrays) else np
            return xp.stack(xp.broadcast_arrays(*arrays), -1)

        points = _floats(X, "X")
        if len(names) == 1:
            # Shape (1,) is one point of a table, or one value of a list, as X was in the fit.
            has_axis = points.shape[-1:] == (1,) and (points.ndim > 1 or not self.flat_X)
            if has_axis or points.ndim < 2 or self.flat_X:
                return points if has_axis else points[..., None]
        if points.shape[-1:] != (len(names),):
            raise ValueError(
                f"the model has {len(names)} input(s), {names}, so the last axis of X must have "
                f"that length, but X has shape {points.shape}"
            )
        return points

    def _select(self, columns: dict[str, Any]) -> list[Array]:
        names = [column.name for column in self.inputs]
        if missing := [name for name in names if name not in columns]:
            if self.labelled or len(columns) != len(names):
                raise ValueError(f"X lacks the column(s) {missing}; it has {list(columns)}")
            names = list(columns)
        return [_floats(columns[name], f"column {name!r} of X") for name in names]


def _holds_jax(data: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(data))


def _floats(data: Any, what: str) -> Array:
    if not _holds_jax(data):
        return numbers(data, what)
    if jnp.iscomplexobj(jnp.asarray(data)):
        raise ValueError(f"{what} must hold real numbers, not complex ones")
    return jnp.asarray(data, float)
