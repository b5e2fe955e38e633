"""Laws evaluated at the user's points, in the user's units."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxforms.dpnn._data.schema import Points, Schema
from jaxforms.dpnn._data.types import AnyArray, Columns
from jaxforms.dpnn._model.neuron import Law

# Rows evaluated at once, which bounds the memory of a long table.
CHUNK_ROWS = 4096

Rows = Float[AnyArray, "rows inputs"]
Predictions = Float[AnyArray, "rows outputs"]


def in_chunks(rows: Columns) -> list[Columns]:
    """A table cut into parts of at most `CHUNK_ROWS` rows."""
    return np.array_split(rows, 1 + len(rows) // CHUNK_ROWS)


def predict(laws: tuple[Law, ...], points: Points, schema: Schema) -> Float[Array, "..."]:
    """Each law at `points`, with a last axis for the outputs unless y was 1-D."""
    rows = points.reshape(-1, len(schema.inputs))
    # NumPy serves plain data, since compiling would take longer than most fits.
    if all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves((laws, rows))):
        with np.errstate(all="ignore"):
            values = np.concatenate([_at_rows(laws, chunk, schema) for chunk in in_chunks(rows)])
    else:
        values = _compiled_at_rows(laws, rows, schema)
    output_axis = () if schema.flat_y else (len(schema.outputs),)
    return jax.device_put(values.reshape(points.shape[:-1] + output_axis))


def _at_rows(laws: tuple[Law, ...], rows: Rows, schema: Schema) -> Predictions:
    """A law of several sums, which is a doubt, gives their root sum of squares."""
    xp = rows.__array_namespace__()
    nodes = schema.features.nodes(rows)
    columns = []
    for law, output in zip(laws, schema.outputs, strict=True):
        value = law(nodes)
        if value.ndim == 2:
            # The tiny number keeps the gradient finite at zero, where an exact fit has it.
            value = xp.sqrt((value**2).sum(0) + xp.finfo(value.dtype).tiny)
        columns.append(value * output.scale)
    return xp.stack(columns, -1)


@partial(jax.jit, static_argnames="schema")
def _compiled_at_rows(laws: tuple[Law, ...], rows: Rows, schema: Schema) -> Predictions:
    if len(rows) <= CHUNK_ROWS:
        return _at_rows(laws, rows, schema)
    return jax.lax.map(
        lambda row: _at_rows(laws, row[None], schema)[0], rows, batch_size=CHUNK_ROWS
    )
