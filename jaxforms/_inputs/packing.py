"""Pytrees of arrays as one real vector."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Tree
from jaxforms._program.tracers import namespace


@dataclass(frozen=True)
class Packing:
    """Where each leaf lies in the vector. A complex leaf is its real, then its imaginary part.

    Unlike `ravel_pytree` this is hashable, keeps leading axes, and compiles nothing when it
    is given NumPy arrays.
    """

    tree: Any
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[np.dtype, ...]

    @classmethod
    def of(cls, example: Tree) -> Packing:
        leaves, tree = jax.tree.flatten(example)
        return cls(tree, tuple(x.shape for x in leaves), tuple(np.dtype(x.dtype) for x in leaves))

    @classmethod
    def of_reals(cls, shapes: Tree) -> Packing:
        """For a record of real arrays, each given by its shape."""
        leaves, tree = jax.tree.flatten(shapes, is_leaf=lambda node: type(node) is tuple)
        return cls(tree, tuple(leaves), (real_dtype(),) * len(leaves))

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        sizes = (
            math.prod(shape) * (2 if dtype.kind == "c" else 1)
            for shape, dtype in zip(self.shapes, self.dtypes, strict=True)
        )
        return (0, *np.cumsum(list(sizes), dtype=int).tolist())

    @property
    def size(self) -> int:
        return self.offsets[-1]

    @cached_property
    def partner(self) -> np.ndarray | None:
        """For each entry, the other part of its complex number; None if all are real."""
        if all(dtype.kind != "c" for dtype in self.dtypes):
            return None
        parts = np.split(np.arange(self.size), self.offsets[1:-1])
        return np.concatenate(
            [
                np.roll(part, len(part) // 2) if dtype.kind == "c" else part
                for part, dtype in zip(parts, self.dtypes, strict=True)
            ]
        )

    def pack(self, values: Tree) -> Float[Array, "*lead size"]:
        """Leaves of shape `lead + shape` as one array of shape `lead + (size,)`."""
        leaves = self.tree.flatten_up_to(values)
        xp = namespace(leaves)
        parts = []
        for leaf, shape, dtype in zip(leaves, self.shapes, self.dtypes, strict=True):
            leaf = xp.asarray(leaf)
            leaf = leaf.reshape((*leaf.shape[: leaf.ndim - len(shape)], math.prod(shape)))
            parts += [leaf.real, leaf.imag] if dtype.kind == "c" else [leaf]
        return xp.concatenate([part.astype(real_dtype()) for part in parts], axis=-1)

    def unpack(self, vector: Float[Array, "*lead size"]) -> Tree:
        """The inverse of `pack`."""
        places = zip(self.offsets, self.offsets[1:], self.shapes, self.dtypes, strict=False)
        return self.tree.unflatten([_leaf(vector, *place) for place in places])

    def zeros(self) -> Tree:
        return self.tree.unflatten(map(jnp.zeros, self.shapes, self.dtypes, strict=True))


def _leaf(vector: Array, first: int, end: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    if not shape and dtype.kind == "f":  # most fields of a record, made quick
        return vector[..., first]
    leaf = vector[..., first:end]
    if dtype.kind == "c":
        half = (end - first) // 2
        leaf = _complex(leaf[..., :half], leaf[..., half:])
    leaf = leaf.reshape(vector.shape[:-1] + shape)
    return leaf if dtype.kind in "fc" else leaf.astype(dtype)


def _complex(real: Array, imaginary: Array) -> Array:
    if isinstance(real, np.ndarray):
        return real + 1j * imaginary
    return jax.lax.complex(real, imaginary)
