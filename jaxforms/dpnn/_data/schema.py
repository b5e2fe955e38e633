"""What a model remembers of its data, and how it reads new points in the same way."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxforms.dpnn._data.features import Features
from jaxforms.dpnn._data.tables import column_name, labelled_columns, numbers
from jaxforms.dpnn._data.types import AnyArray

Points = Float[AnyArray, "*batch inputs"]


class Input(NamedTuple):
    """A column of X, and the range of its training values."""

    name: str
    low: float
    median: float
    high: float


class Output(NamedTuple):
    """A column of y."""

    name: str
    scale: float  # turns the value of its law into the user's units
    rmse: float  # the training error, in those units


@dataclass(frozen=True)
class Schema:
    """The names, ranges and scales of the training data."""

    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    features: Features
    labelled: bool  # whether the inputs carry the user's names
    flat_X: bool  # whether X had one dimension
    flat_y: bool

    @property
    def input_names(self) -> list[str]:
        return [column.name for column in self.inputs]

    def points(self, X: Any) -> Points:
        """`X` as floats: a JAX array if it holds any, or else NumPy's."""
        columns = labelled_columns(X, "X")
        if columns is None:
            columns = self._row_of_frame(X)
        return self._by_position(X) if columns is None else self._by_name(columns)

    def _row_of_frame(self, X: Any) -> dict[str, Any] | None:
        """The entries of a pandas series that is a row of a frame; None for anything else."""
        if not (self.labelled and hasattr(X, "index") and hasattr(X, "items")):
            return None
        row = {column_name(label, "X"): value for label, value in X.items()}
        # For a model of one input, a series is a column unless its index holds that input's name.
        return row if len(self.inputs) > 1 or self.inputs[0].name in row else None

    def _by_name(self, columns: dict[str, Any]) -> Points:
        names = self.input_names
        if missing := [name for name in names if name not in columns]:
            if self.labelled or len(columns) != len(names):
                raise ValueError(f"X lacks the column(s) {missing}; it has {list(columns)}")
            # The model was fitted without names, so the columns count in their order.
            names = list(columns)
        arrays = [_floats(columns[name], f"column {name!r} of X") for name in names]
        xp = jnp if _holds_jax(arrays) else np
        return xp.stack(xp.broadcast_arrays(*arrays), -1)

    def _by_position(self, X: Any) -> Points:
        points = _floats(X, "X")
        if self._omits_input_axis(points.shape):
            return points[..., None]
        if points.shape[-1:] != (len(self.inputs),):
            raise ValueError(
                f"the model has {len(self.inputs)} input(s), {self.input_names}, so the last axis "
                f"of X must have that length, but X has shape {points.shape}"
            )
        return points

    def _omits_input_axis(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape holds plain values of the model's only input."""
        if len(self.inputs) > 1:
            return False
        if shape[-1:] == (1,):
            # Shape (1,) is one value of a list, or one point of a table, as X was in the fit.
            return len(shape) == 1 and self.flat_X
        return len(shape) < 2 or self.flat_X


def _holds_jax(data: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(data))


def _floats(data: Any, what: str) -> Float[AnyArray, "..."]:
    if not _holds_jax(data):
        return numbers(data, what)
    if jnp.iscomplexobj(jnp.asarray(data)):
        raise ValueError(f"{what} must hold real numbers, not complex ones")
    return jnp.asarray(data, float)
