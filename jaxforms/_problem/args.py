"""The extra arguments of the user's functions, split into numbers and the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from types import FunctionType
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxforms._inputs.checks import as_array, is_numeric
from jaxforms._inputs.states import is_typed_array
from jaxforms._program.tracers import is_traced, namespace


def as_args(value: Any) -> tuple[Any, ...]:
    """The extra arguments as a tuple, with typed-out lists as arrays and arrays copied."""

    def is_list(leaf: Any) -> bool:
        return type(leaf) is list and is_typed_array(leaf)

    def convert(leaf: Any) -> Any:
        if not is_list(leaf) and (isinstance(leaf, int) or not is_numeric(leaf)):
            return leaf
        array = leaf if isinstance(leaf, jax.Array) else namespace(leaf).array(leaf)
        refuse_nan(array, "args")
        return array

    args = () if value is None else tuple(value) if type(value) in (tuple, list) else (value,)
    return jax.tree.map(convert, args, is_leaf=is_list)


def refuse_nan(array: Array, name: str) -> None:
    """Infinity has its uses as a parameter (no capacity, never); NaN has none."""
    if not is_traced(array) and np.isnan(array).any():
        raise ValueError(f"{name} must not hold NaN, which is not finite: {array}")


@dataclass(frozen=True, eq=False)
class _Static:
    """A leaf of `args` that is not traced. An arbitrary object is equal only to itself."""

    value: Any

    @property
    def is_immutable(self) -> bool:
        return isinstance(self.value, str | int | Enum | FunctionType)

    def _key(self) -> Any:
        return (type(self.value), self.value) if self.is_immutable else id(self.value)

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and self._key() == other._key()


class Frame(NamedTuple):
    """`args` without its numbers: its structure, and the leaves that are not traced."""

    tree: Any
    statics: tuple[_Static | None, ...]  # None where a traced number belongs
    keeps_integers: bool  # they serve as indices or shapes, and so have not become floats

    def fill(self, numbers: Sequence[Array]) -> tuple[Any, ...]:
        supply = iter(numbers)
        return self.tree.unflatten([next(supply) if x is None else x.value for x in self.statics])

    @property
    def is_immutable(self) -> bool:
        """Whether nothing in it can have been changed in place."""
        return all(x is None or x.is_immutable for x in self.statics)


def split_args(args: tuple[Any, ...], keep_integers: bool) -> tuple[list[Array], Frame]:
    """The traced numbers in `args`, and the rest.

    Integers become floats, so that `1` and `1.5` share one compilation. With `keep_integers`
    they do not, and Python's integers are not traced: they can then be an index or a shape.
    """
    leaves, tree = jax.tree.flatten(args)
    untraced, unconverted = (int, "biu") if keep_integers else (bool, "b")
    statics = tuple(
        None if is_numeric(x) and not isinstance(x, untraced) else _Static(x) for x in leaves
    )
    arrays = [namespace(x).asarray(x) for x, y in zip(leaves, statics, strict=True) if y is None]
    numbers = [x if x.dtype.kind in unconverted else as_array(x, "args") for x in arrays]
    return numbers, Frame(tree=tree, statics=statics, keeps_integers=keep_integers)


def holds_integers(args: tuple[Any, ...]) -> bool:
    arrays = (namespace(x).asarray(x) for x in jax.tree.leaves(args) if is_numeric(x))
    return any(array.dtype.kind in "iu" for array in arrays)
