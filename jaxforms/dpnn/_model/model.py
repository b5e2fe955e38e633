"""A fitted model: a pytree and a JAX function that knows the user's names and units."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
lazy from matplotlib.figure import Figure

from jaxforms._base.archive import Archive, PathLike
from jaxforms._program.tracers import is_traced
from jaxforms.dpnn._data.schema import Schema
from jaxforms.dpnn._model import formula, plots, storage
from jaxforms.dpnn._model.neuron import Law
from jaxforms.dpnn._model.notation import Latex, Text
from jaxforms.dpnn._model.prediction import predict

# The significant digits of a printed law. Typeset fractions are wide, so they get fewer.
TEXT_DIGITS = 6
LATEX_DIGITS = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns. Call it to predict; print it to read its law.

    The leaves of the pytree are the weights and coefficients. Names, scales and the choice of
    neurons are static.

    Attributes
    ----------
    laws
        One per output, in scaled variables. Each has the `weights` of its neurons, the
        `coefficients` of its polynomials, and a static `wiring`.
    doubts
        Per output, the departures from its law whose root sum of squares is the `spread`.
    schema
        The names, ranges and scales of the data.
    """

    laws: tuple[Law, ...]
    doubts: tuple[Law, ...]
    schema: Schema = field(metadata={"static": True})

    def __call__(self, X: Any) -> Float[Array, "..."]:
        """Predict.

        Parameters
        ----------
        X : (..., inputs), a data frame, or a mapping from names to values
            Labelled columns are matched by name. With one input, the last axis may be left out.

        Returns
        -------
        (...), or (..., outputs) if the model was fitted to a 2-D y
        """
        return predict(self.laws, self.schema.points(X), self.schema)

    def spread(self, X: Any) -> Float[Array, "..."]:
        """How far each prediction may be off, in the units and the shape of `model(X)`.

        It joins the standard error of the coefficients with the disagreement of the search's
        near-best laws. It leaves out the noise of a new measurement.
        """
        if not self.doubts:
            raise ValueError("only the default trainer, Search, keeps the laws that give a spread")
        return predict(self.doubts, self.schema.points(X), self.schema)

    @property
    def rmse(self) -> float | Float[np.ndarray, "outputs"]:
        """The root mean square error on the training data, per output."""
        errors = [output.rmse for output in self.schema.outputs]
        return errors[0] if self.schema.flat_y else np.array(errors)

    def formula(self, digits: int = TEXT_DIGITS) -> str:
        """The law in the user's names and units, in Python's notation, one line per output."""
        return "\n".join(formula.equations(self.laws, self.schema, Text(digits)))

    def latex(self, digits: int = LATEX_DIGITS) -> str:
        """The law and the range in which no input is floored, as LaTeX for math mode."""
        return formula.describe(self.laws, self.schema, Latex(digits))

    def plot_parity(self, X: Any, y: Any) -> Figure:
        """Plot predicted against measured values, one panel per output."""
        return plots.parity(self.schema, self(X), y)

    def plot_extrapolation(self, reach: float = 5.0, truth: Any = None) -> Figure:
        """Plot the law along each input, with the others at their medians, and twice its spread.

        Parameters
        ----------
        reach
            The length of each axis, in training ranges.
        truth
            A function of a (rows, inputs) array to draw beside the model.
        """
        spread = self.spread if self.doubts else None
        return plots.extrapolation(self.schema, reach, predict=self, spread=spread, truth=truth)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `jaxforms.load` reads."""
        storage.save(path, self.laws, self.doubts, self.schema)

    def _is_concrete(self) -> bool:
        """JAX also builds models of tracers, shapes and batches, which have no formula."""
        return all(
            isinstance(leaf, np.ndarray | jax.Array) and not is_traced(leaf) and leaf.ndim == 1
            for law in self.laws
            for leaf in (law.weights, law.coefficients)
        )

    def __repr__(self) -> str:
        if not self._is_concrete():
            return f"Model({[law.weights for law in self.laws]})"
        return formula.describe(self.laws, self.schema, Text(TEXT_DIGITS))

    def _repr_latex_(self) -> str | None:
        return f"$\\displaystyle {self.latex()}$" if self._is_concrete() else None


def from_archive(archive: Archive) -> Model:
    """The model in a file's contents, or `ValueError` if they are inconsistent."""
    laws, doubts, schema = storage.restore(archive)
    return Model(laws=laws, doubts=doubts, schema=schema)
