"""A model as the JSON description and the arrays of a jaxforms archive.

The section "The file" of docs/dpnn.md lists the fields. They are the same in every format version.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxforms._base.archive import Archive, PathLike, write
from jaxforms.dpnn._data.features import Feature, Features
from jaxforms.dpnn._data.schema import Input, Output, Schema
from jaxforms.dpnn._model.neuron import Law, Neuron, Polynomial, Product, Wiring

KIND = "dpnn"


def save(path: PathLike, laws: Sequence[Law], doubts: Sequence[Law], schema: Schema) -> None:
    meta: dict[str, Any] = {
        "inputs": [column._asdict() for column in schema.inputs],
        "outputs": [column._asdict() for column in schema.outputs],
        "features": [feature._asdict() for feature in schema.features.items],
        "labelled": schema.labelled,
        "flat_X": schema.flat_X,
        "flat_y": schema.flat_y,
    }
    arrays = {}
    for role, group in (("laws", laws), ("doubts", doubts)):
        meta[role] = [{"layers": law.wiring.layers, "neurons": law.wiring.neurons} for law in group]
        for i, law in enumerate(group):
            arrays[f"{role}.{i}.weights"] = law.weights
            arrays[f"{role}.{i}.coefficients"] = law.coefficients
    write(path, KIND, meta, arrays)


def restore(archive: Archive) -> tuple[tuple[Law, ...], tuple[Law, ...], Schema]:
    """The laws, doubts and schema in an archive; `ValueError` if they do not fit together."""
    try:
        _require(archive.kind == KIND, f"it holds a {archive.kind!r}")
        schema = _schema(archive.meta)
        laws, doubts = (
            tuple(_law(archive, role, i, schema) for i in range(len(archive.meta[role])))
            for role in ("laws", "doubts")
        )
        _require(len(laws) == len(schema.outputs), "it needs one law per output")
        _require(len(doubts) in (0, len(laws)), "it needs one spread per output, or none")
    except (KeyError, TypeError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"the file is not a consistent D-PNN model: {reason}") from error
    return laws, doubts, schema


def _require(condition: Any, reason: str) -> None:
    if not condition:
        raise ValueError(reason)


def _checked(value: Any, kind: type) -> Any:
    """A JSON value that has exactly this type, and is finite."""
    _require(type(value) is kind, f"{value!r} should be of type {kind.__name__}")
    _require(kind is not float or math.isfinite(value), f"{value} should be finite")
    return value


def _records(kind: Any, rows: list[dict[str, Any]]) -> tuple:
    """Named tuples of this `kind`, with each field checked against its annotation."""
    _require(rows, f"it has no {kind.__name__.lower()}s")
    fields = kind.__annotations__.items()
    return tuple(
        kind(**{name: _checked(row[name], type_) for name, type_ in fields}) for row in rows
    )


def _schema(meta: dict[str, Any]) -> Schema:
    schema = Schema(
        inputs=_records(Input, meta["inputs"]),
        outputs=_records(Output, meta["outputs"]),
        features=Features(_records(Feature, meta["features"])),
        labelled=_checked(meta["labelled"], bool),
        flat_X=_checked(meta["flat_X"], bool),
        flat_y=_checked(meta["flat_y"], bool),
    )
    columns = len(schema.inputs)
    for feature in schema.features.items:
        _require(0 <= feature.column < columns, "a feature reads a column that is not there")
        _require(feature.scale and feature.floor > 0, "a feature has no scale or no floor")
    _require(len(schema.outputs) == 1 or not schema.flat_y, "a 1-D y has one output")
    return schema


def _wiring(stored: dict[str, Any], inputs: int) -> Wiring:
    """A wiring in which each block and neuron reads only nodes that come before it."""
    known_nodes = inputs

    def node(value: Any) -> int:
        exists = 0 <= _checked(value, int) < known_nodes
        _require(exists, f"node {value} is read before it exists")
        return value

    def product(values: list[Any]) -> Product:
        return tuple(map(node, values))

    def polynomial(products: list[Any]) -> Polynomial:
        return tuple(map(product, products))

    layers = []
    for layer in stored["layers"]:
        _require(layer and all(layer), "a layer or a block is empty")
        layers.append(tuple(map(polynomial, layer)))
        known_nodes += len(layer)
    neurons = tuple(
        Neuron(
            plain=product(plain),
            raised=tuple((node(base), _checked(power, float)) for base, power in raised),
        )
        for plain, raised in stored["neurons"]
    )
    return Wiring(inputs=inputs, layers=tuple(layers), neurons=neurons)


def _law(archive: Archive, role: str, index: int, schema: Schema) -> Law:
    """One of the "laws" or the "doubts", as `role` says."""
    wiring = _wiring(archive.meta[role][index], schema.features.node_count)
    weights = archive.arrays[f"{role}.{index}.weights"]
    coefficients = archive.arrays[f"{role}.{index}.coefficients"]
    _require(
        wiring.neurons
        and weights.ndim == (2 if role == "doubts" else 1)
        and weights.shape[-1] == len(wiring.neurons)
        and coefficients.shape == (wiring.starts[-1],),
        f"the arrays of {role}.{index} do not match its neurons",
    )
    for array in (weights, coefficients):
        _require(array.dtype.kind == "f" and np.isfinite(array).all(), "a number is not finite")
    return Law(weights=weights, coefficients=coefficients, wiring=wiring)
