"""A record and its description as JSON and named arrays. `docs/file-format.md` is the contract."""

from dataclasses import asdict
from typing import Any

import jax
import numpy as np

from jaxforms._inputs.packing import Packing
from jaxforms._problem.system import EventKind, Signature
from jaxforms._record.columns import Columns, columns_of, rearranged
from jaxforms._record.containers import state_from_json, state_to_json
from jaxforms._record.record import Description, Record
from jaxforms.forms import Form, Weights
from jaxforms.forms._ansatz import Ansatz

Meta = dict[str, Any]
Arrays = dict[str, np.ndarray]

_PLAIN_FIELDS = "trainer", "points", "history_size", "adaptive", "checked"


def encode(description: Description, record: Record) -> tuple[Meta, Arrays]:
    signature, ansatz = description.signature, description.ansatz
    state = signature.state
    leaves = map(jax.ShapeDtypeStruct, state.shapes, state.dtypes, strict=True)
    meta = {name: getattr(description, name) for name in _PLAIN_FIELDS} | {
        "form": asdict(ansatz.form),
        "state": state_to_json(state.tree.unflatten(leaves)),
        "explicit": signature.explicit,
        "second_order": signature.second_order,
        "events": [kind._asdict() for kind in signature.events],
        "columns": all_columns(description),
    }
    basis = {} if ansatz.basis is None else ansatz.basis._asdict()
    return meta, {f"basis_{name}": array for name, array in basis.items()} | as_arrays(record)


def decode(meta: Meta, arrays: Arrays, version: int) -> tuple[Description, Record]:
    """The inverse of `encode`, for any version of the format, with checks that the parts fit."""
    description = _description(meta, arrays)
    wanted = all_columns(description)
    if version == 1:
        meta, arrays = _from_version_1(meta, arrays, description)

    def read(name: str) -> np.ndarray:
        return rearranged(arrays[name], meta["columns"][name], wanted[name])

    record = Record(
        outcome=read("outcome"),
        rows=None if "u_eval" in arrays else read("rows"),
        crossings=read("crossings") if description.signature.events else None,
        u_eval=arrays.get("u_eval"),
    )
    _require_complete(description, record)
    return description, record


def as_arrays(record: Record) -> Arrays:
    return {name: array for name, array in record._asdict().items() if array is not None}


def all_columns(description: Description) -> dict[str, Columns]:
    return {
        "outcome": columns_of(description.outcome),
        "rows": columns_of(description.row),
        "crossings": columns_of(description.crossing),
    }


def _description(meta: Meta, arrays: Arrays) -> Description:
    signature = Signature(
        state=Packing.of(state_from_json(meta["state"])),
        explicit=meta["explicit"],
        second_order=meta["second_order"],
        events=tuple(EventKind(**kind) for kind in meta["events"]),
    )
    basis = None
    if "basis_nu" in arrays:
        basis = Weights(*(arrays[f"basis_{name}"] for name in Weights._fields))
    plain = {name: meta[name] for name in _PLAIN_FIELDS}
    return Description(signature=signature, ansatz=Ansatz(Form(**meta["form"]), basis), **plain)


def _require_complete(description: Description, record: Record) -> None:
    states, u_eval = description.signature.state.size, record.u_eval
    if u_eval is not None and (u_eval.shape[-1] != states or u_eval.dtype.kind != "f"):
        raise ValueError(f"`u_eval` is not a float array of width {states}")
    outcome = description.outcome.unpack(record.outcome)
    for entries, count in (record.rows, outcome.rows), (record.crossings, outcome.crossings):
        if entries is not None and entries.size < count.sum() * entries.shape[-1]:
            raise ValueError("it has fewer subdomains or events than it counts")


def _from_version_1(meta: Meta, arrays: Arrays, description: Description) -> tuple[Meta, Arrays]:
    """Version 1 did not name its columns, and called the outcome its head."""
    n = description.signature.state.size
    counts = "subdomains", "rejected", "iterations", "jacobians", "cost"
    names = {
        "outcome": [
            *("t0", "t1", "end", "u_start", "u_end", "status", "rows", "crossings"),
            *(f"counts.{name}" for name in counts),
            *("corrected", "rtol", "atol", "epochs"),
        ],
        "rows": ["start", "length", "u0", "data", "cost", "residual", "history"],
        "crossings": ["elapsed", "event", "row", "u"],
    }
    shapes = {name: [n] for name in ("u_start", "u_end", "atol", "u0", "u")} | {
        "data": list(description.ansatz.shape(n)),
        "history": [description.history_size],
    }
    columns = {array: {name: shapes.get(name, []) for name in own} for array, own in names.items()}
    return meta | {"columns": columns}, arrays | {"outcome": arrays["head"]}
