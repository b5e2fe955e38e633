"""Descriptions and records as JSON and named arrays. `docs/file-format.md` is the contract."""

from collections import OrderedDict, namedtuple
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from typing import Any

import jax
import numpy as np

from jaxforms._base.types import Tree
from jaxforms.form import Ansatz, Form
from jaxforms.network import Weights
from jaxforms.packing import Packing
from jaxforms.record import Description, Record
from jaxforms.system import EventKind, Signature

Arrays = dict[str, np.ndarray]

_PLAIN_FIELDS = "trainer", "points", "history_size", "adaptive", "checked"


def description_to_json(description: Description) -> tuple[dict[str, Any], Arrays]:
    signature, ansatz = description.signature, description.ansatz
    state = signature.state
    leaves = map(jax.ShapeDtypeStruct, state.shapes, state.dtypes)
    meta = {name: getattr(description, name) for name in _PLAIN_FIELDS} | {
        "form": asdict(ansatz.form),
        "state": _structure(state.tree.unflatten(leaves)),
        "explicit": signature.explicit,
        "second_order": signature.second_order,
        "events": [kind._asdict() for kind in signature.events],
    }
    basis = {} if ansatz.basis is None else ansatz.basis._asdict()
    return meta, {f"basis_{name}": array for name, array in basis.items()}


def description_from_json(meta: Mapping[str, Any], arrays: Arrays) -> Description:
    state, events = Packing.of(_rebuild(meta["state"])), (EventKind(**x) for x in meta["events"])
    basis = None
    if meta["trainer"] == "Newton":
        basis = Weights(*(arrays[f"basis_{name}"] for name in Weights._fields))
    return Description(
        Signature(state, meta["explicit"], meta["second_order"], tuple(events)),
        Ansatz(Form(**meta["form"]), basis),
        **{name: meta[name] for name in _PLAIN_FIELDS},
    )


def record_to_arrays(record: Record, **more: Any) -> Arrays:
    return {name: array for name, array in (record._asdict() | more).items() if array is not None}


def record_from_arrays(arrays: Arrays, description: Description) -> Record:
    """The record, after a check that its arrays fit the description."""
    record = Record(*map(arrays.get, Record._fields))
    widths = {"head": description.head.size}
    if record.u_eval is None:
        widths["rows"] = description.row.size
    else:
        widths["u_eval"] = description.signature.state.size
    if description.signature.events:
        widths["crossings"] = description.crossing.size
    for name, width in widths.items():
        if arrays[name].shape[-1] != width or arrays[name].dtype.kind != "f":
            raise ValueError(f"`{name}` is not a float array of width {width}")
    head = description.head.unpack(record.head)
    for entries, count in (record.rows, head.rows), (record.crossings, head.crossings):
        if entries is not None and entries.size < count.sum() * entries.shape[-1]:
            raise ValueError("it has fewer subdomains or events than its head counts")
    return record


def _structure(node: Tree) -> Any:
    """The state's containers as JSON. A class of the user's becomes a named tuple."""
    if node is None:
        return None
    if isinstance(node, jax.ShapeDtypeStruct):
        return {"shape": node.shape, "dtype": node.dtype.name}
    pairs, _ = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    keys, children = [path[0] for path, _ in pairs], [_structure(child) for _, child in pairs]
    if isinstance(node, Mapping):
        names = [getattr(key, "key", str(key)) for key in keys]
        is_sorted = type(node) is dict and all(type(name) in (str, int) for name in names)
        names = [name if type(name) in (str, int) else str(name) for name in names]
        return {"dict" if is_sorted else "ordered": children, "keys": names}
    if keys and all(isinstance(key, jax.tree_util.GetAttrKey) for key in keys):
        return {"named": children, "keys": [key.name for key in keys]}
    return {"list" if isinstance(node, list) else "tuple": children}


def _rebuild(node: Any) -> Tree:
    if node is None:
        return None
    if "shape" in node:
        return jax.ShapeDtypeStruct(tuple(node["shape"]), np.dtype(node["dtype"]))
    (kind,) = node.keys() - {"keys"}
    children = [_rebuild(child) for child in node[kind]]
    if kind in ("dict", "ordered"):
        return (dict if kind == "dict" else OrderedDict)(zip(node["keys"], children, strict=True))
    if kind == "named":
        return _named_tuple(tuple(node["keys"]))(*children)
    return {"list": list, "tuple": tuple}[kind](children)


@cache
def _named_tuple(fields: tuple[str, ...]) -> Any:
    return namedtuple("State", fields, rename=True)
