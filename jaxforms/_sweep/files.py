"""A sweep as JSON and named arrays. `docs/file-format.md` is the contract."""

from typing import Any

from jaxforms._base.archive import Archive
from jaxforms._record import codec
from jaxforms._sweep.labels import Labels
from jaxforms._sweep.part import Part


def encode(labels: list[Labels], parts: list[Part], t_eval: Any) -> tuple[codec.Meta, codec.Arrays]:
    meta: codec.Meta = {"axes": [list(axis) for axis in labels], "parts": []}
    columns = [values for axis in labels for values in axis.values()]
    arrays = {f"axis_{k}": values for k, values in enumerate(columns)}
    for k, part in enumerate(parts):
        own_meta, own = codec.encode(part.description, part.record)
        meta["parts"].append(own_meta)
        arrays |= {f"{k}.{name}": x for name, x in (own | {"members": part.members}).items()}
    return meta, arrays if t_eval is None else arrays | {"t_eval": t_eval}


def decode(stored: Archive) -> tuple[list[Labels], list[Part], Any]:
    meta, arrays, parts = stored.meta, stored.arrays, []
    for k, own_meta in enumerate(meta["parts"]):
        own = {name.split(".")[1]: x for name, x in arrays.items() if name.startswith(f"{k}.")}
        description, record = codec.decode(own_meta, own, stored.version)
        parts.append(Part(description=description, members=own["members"], record=record))
    names = [name for axis in meta["axes"] for name in axis]
    labels = [{name: arrays[f"axis_{names.index(name)}"] for name in axis} for axis in meta["axes"]]
    return labels, parts, None if parts[0].record.u_eval is None else arrays["t_eval"]
