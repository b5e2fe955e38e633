"""The names of the columns of packed arrays, by which a file is read whatever their order.

A reader skips the columns that it does not know, and has defaults for some that a file may lack.
So a new counter needs no new version of the format.
"""

import math
from functools import lru_cache

import jax
import numpy as np
from jaxtyping import Float

from jaxforms._inputs.packing import Packing
from jaxforms._record.record import Counts

Columns = dict[str, list[int]]  # the shape of each field, in the order in which they are packed
Packed = Float[np.ndarray, "*lead packed"]

_DEFAULTS = {f"counts.{name}": 0.0 for name in Counts._fields} | {"max_length": np.inf}


@lru_cache(maxsize=256)
def columns_of(packing: Packing) -> Columns:
    paths = (path for path, _ in jax.tree.leaves_with_path(packing.tree.unflatten(packing.dtypes)))
    names = (jax.tree_util.keystr(path, simple=True, separator=".") for path in paths)
    return dict(zip(names, map(list, packing.shapes), strict=True))


def rearranged(array: Packed, stored: Columns, wanted: Columns) -> Packed:
    """An `array` with the `stored` columns, as one with the `wanted` ones."""
    widths = [math.prod(shape) for shape in stored.values()]
    if array.dtype.kind != "f" or array.shape[-1] != sum(widths):
        raise ValueError(f"an array of {array.dtype} {array.shape} does not have its named columns")
    if list(stored.items()) == list(wanted.items()):
        return array
    parts = dict(zip(stored, np.split(array, np.cumsum(widths)[:-1], -1), strict=True))

    def column(name: str, shape: list[int]) -> Packed:
        if name not in stored and name in _DEFAULTS:
            return np.full((*array.shape[:-1], math.prod(shape)), _DEFAULTS[name], array.dtype)
        if stored.get(name) != shape:
            raise ValueError(f"it has no column {name!r} of shape {shape}")
        return parts[name]

    return np.concatenate([column(name, shape) for name, shape in wanted.items()], -1)
