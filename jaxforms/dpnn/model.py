"""A fitted model: a pytree and a JAX function that knows the user's names and units."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from .._base.archive import PathLike
from . import formula, plots, storage
from .neuron import Array, Law
from .schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Rows evaluated at once, which bounds the memory of a long table.
CHUNK = 4096


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns. Call it to predict; print it to read its law.

    The leaves of the pytree are the weights and coefficients. Names, scales and the choice of
    neurons are static.

    Attributes
    ----------
    laws
        One per output, in scaled variables.
    doubts
        Per output, the departures from its law whose root sum of squares is the `spread`.
    schema
        The names, ranges and scales of the data.
    """

    laws: tuple[Law, ...]
    doubts: tuple[Law, ...]
    schema: Schema = field(metadata={"static": True})

    def __call__(self, X: Any) -> jax.Array:
        """Predict.

        Parameters
        ----------
        X : (..., inputs), a data frame, or a mapping from names to values
            Labelled columns are matched by name. With one input, the last axis may be left out.

        Returns
        -------
        (...), or (..., outputs) if the model was fitted to a 2-D y
        """
        return _evaluate(self.laws, self.schema.points(X), self.schema)

    def spread(self, X: Any) -> jax.Array:
        """How far each prediction may be off, in the units and the shape of `model(X)`.

        It joins the standard error of the coefficients with the disagreement of the search's
        near-best laws. It leaves out the noise of a new measurement.
        """
        if not self.doubts:
            raise ValueError("only the default trainer, Search, keeps the laws that give a spread")
        return _evaluate(self.doubts, self.schema.points(X), self.schema)

    @property
    def rmse(self) -> float | np.ndarray:
        """The root mean square error on the training data, per output."""
        errors = [output.rmse for output in self.schema.outputs]
        return errors[0] if self.schema.flat_y else np.array(errors)

    def formula(self, digits: int = 6) -> str:
        """The law in the user's names and units, in Python's notation, one line per output."""
        return "\n".join(formula.equations(self.laws, self.schema, formula.Text(digits)))

    def latex(self, digits: int = 4) -> str:
        """The law and the range in which no input is floored, as LaTeX for math mode."""
        return formula.describe(self.laws, self.schema, formula.Latex(digits))

    def plot_parity(self, X: Any, y: Any) -> "Figure":
        """Plot predicted against measured values, one panel per output."""
        return plots.parity(self, X, y)

    def plot_extrapolation(self, reach: float = 5.0, truth: Any = None) -> "Figure":
        """Plot the law along each input, with the others at their medians, and twice its spread.

        Parameters
        ----------
        reach
            The length of each axis, in training ranges.
        truth
            A function of a (rows, inputs) array to draw beside the model.
        """
        return plots.extrapolation(self, reach, truth)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `jaxforms.load` reads."""
        storage.save(path, self.laws, self.doubts, self.schema)

    def _is_concrete(self) -> bool:
        """JAX also builds models of tracers, shapes and batches, which have no formula."""
        return all(
            isinstance(leaf, np.ndarray | jax.Array)
            and not isinstance(leaf, jax.core.Tracer)
            and leaf.ndim == 1
            for law in self.laws
            for leaf in (law.weights, law.coefficients)
        )

    def __repr__(self) -> str:
        if not self._is_concrete():
            return f"Model({[law.weights for law in self.laws]})"
        return formula.describe(self.laws, self.schema, formula.Text(6))

    def _repr_latex_(self) -> str | None:
        return f"$\\displaystyle {self.latex()}$" if self._is_concrete() else None


def _evaluate(laws: tuple[Law, ...], points: Array, schema: Schema) -> jax.Array:
    """Each law at (..., inputs). NumPy serves plain data, since compiling outlasts most fits."""
    rows = points.reshape(-1, len(schema.inputs))
    if all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves((laws, rows))):
        with np.errstate(all="ignore"):
            chunks = np.array_split(rows, 1 + len(rows) // CHUNK)
            values = np.concatenate([_table(laws, chunk, schema) for chunk in chunks])
    else:
        values = _compiled_table(laws, rows, schema)
    return jax.device_put(values.reshape(points.shape[:-1] + values.shape[1 + schema.flat_y :]))


def _table(laws: tuple[Law, ...], rows: Array, schema: Schema) -> Array:
    """(rows, outputs). A law of several sums gives their root sum of squares."""
    xp, nodes, columns = rows.__array_namespace__(), schema.features.nodes(rows), []
    for law, output in zip(laws, schema.outputs, strict=True):
        value = law(nodes)
        if value.ndim == 2:
            # The tiny number keeps the gradient finite at zero, where an exact fit has it.
            value = xp.sqrt((value**2).sum(0) + xp.finfo(value.dtype).tiny)
        columns.append(value * output.scale)
    return xp.stack(columns, -1)


@partial(jax.jit, static_argnames="schema")
def _compiled_table(laws: tuple[Law, ...], rows: Array, schema: Schema) -> Array:
    if len(rows) <= CHUNK:
        return _table(laws, rows, schema)
    return jax.lax.map(lambda row: _table(laws, row[None], schema)[0], rows, batch_size=CHUNK)
