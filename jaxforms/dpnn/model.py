"""A fitted model: a pytree and a JAX function that knows the user's names and units."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..archive import PathLike
from . import formula, plots, storage
from .neuron import Law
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


@partial(jax.jit, static_argnames="schema")
def _evaluate(laws: tuple[Law, ...], points: jax.Array, schema: Schema) -> jax.Array:
    """Each law at (..., inputs). A law of several sums gives their root sum of squares."""

    def at(point: jax.Array) -> jax.Array:
        nodes = schema.features.nodes(point[None])
        values = [law(nodes)[..., 0] for law in laws]
        return jnp.stack([_length(value) if value.ndim else value for value in values])

    rows = points.reshape(-1, len(schema.inputs))
    values = jax.lax.map(at, rows, batch_size=CHUNK) if len(rows) > CHUNK else jax.vmap(at)(rows)
    values = values * np.array([output.scale for output in schema.outputs])
    return values.reshape(points.shape[:-1] + (() if schema.flat_y else (len(laws),)))


def _length(vector: jax.Array) -> jax.Array:
    """The Euclidean length, with a finite gradient at zero, where an exact fit has it."""
    return jnp.sqrt(vector @ vector + jnp.finfo(vector.dtype).tiny)
