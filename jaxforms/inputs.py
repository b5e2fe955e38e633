"""What users type, checked and converted to arrays."""

import difflib
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Tree
from jaxforms._program.tracers import is_traced, namespace


def is_numeric(value: Any) -> bool:
    """Whether `value` is a number or an array of numbers."""
    if isinstance(value, jax.Array):
        return not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    if hasattr(value, "__array__"):
        return np.asarray(value).dtype.kind in "biufc"
    return isinstance(value, numbers.Number)


def _typed_shape(value: Any) -> tuple[int, ...] | None:
    """The shape of nested lists or tuples of scalars; None for anything else."""
    if type(value) not in (list, tuple, range):
        return () if is_numeric(value) and np.ndim(value) == 0 else None
    shapes = set(map(_typed_shape, value))
    shape = shapes.pop() if len(shapes) == 1 else None
    return None if shape is None else (len(value), *shape)


def is_typed_array(value: Any) -> bool:
    """Whether `value` is an array written out as nested lists or tuples."""
    return type(value) in (list, tuple, range) and _typed_shape(value) is not None


def as_array(value: Any, name: str) -> Array:
    """A copy of `value` in the working precision, real or complex."""
    try:
        array = namespace(value).array(value)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{name} must be a number or a rectangular array, got {value!r}"
        ) from error
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, got {value!r}")
    is_complex = array.dtype.kind == "c"
    return array.astype(np.result_type(real_dtype(), 1j) if is_complex else real_dtype())


def require_finite(value: Tree, name: str) -> None:
    for leaf in jax.tree.leaves(value):
        if not is_traced(leaf) and not np.isfinite(leaf).all():
            raise ValueError(f"{name} must be finite, but it holds NaN or infinity: {leaf}")


def as_reals(value: Any, name: str, *, finite: bool = True) -> Array:
    """A real array of any shape."""
    array = as_array(value, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real, got {value!r}")
    if finite:
        require_finite(array, name)
    return array


def as_real(value: Any, name: str, *, positive: bool = False, finite: bool = True) -> Array:
    """One real number."""
    array = as_reals(value, name, finite=finite)
    if array.ndim:
        raise ValueError(f"{name} must be one number, got shape {array.shape}")
    if positive and not is_traced(array) and not array > 0:
        raise ValueError(f"{name} must be positive, got {value!r}")
    return array


def as_times(value: Any, name: str) -> Array:
    """One time or several, as a vector."""
    array = as_reals(sorted(value) if isinstance(value, set) else value, name)
    if array.ndim > 1:
        raise ValueError(f"{name} must be a flat list of times, got shape {array.shape}")
    return array.reshape(-1)


def as_count(value: Any, name: str, least: int, most: float = 2**31 - 1) -> int:
    """A whole number that decides a shape or a loop. `1e5` is one."""
    if is_traced(value):
        raise TypeError(f"{name} must be a plain integer, not a traced value")
    is_number = is_numeric(value) and np.ndim(value) == 0 and not isinstance(value, bool | complex)
    if not is_number or not float(value).is_integer():
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {int(most):,}, got {value}")
    return int(value)


def as_choice(value: Any, name: str, choices: tuple[Any, ...]) -> Any:
    if np.ndim(value) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return choices[choices.index(value)]


def as_state(value: Any, name: str) -> Tree:
    """A pytree of finite float or complex arrays, in which typed-out lists are arrays."""
    state = jax.tree.map(lambda leaf: as_array(leaf, name), value, is_leaf=is_typed_array)
    if not sum(leaf.size for leaf in jax.tree.leaves(state)):
        raise ValueError(f"{name} is empty: give at least one number")
    require_finite(state, name)
    return state


def as_args(value: Any) -> tuple[Any, ...]:
    """The extra arguments as a tuple, with typed-out lists as arrays and arrays copied."""

    def is_list(leaf: Any) -> bool:
        return type(leaf) is list and is_typed_array(leaf)

    def convert(leaf: Any) -> Any:
        if not is_list(leaf) and (isinstance(leaf, int) or not is_numeric(leaf)):
            return leaf
        array = leaf if isinstance(leaf, jax.Array) else namespace(leaf).array(leaf)
        # Infinity has its uses as a parameter (no capacity, never); NaN has none.
        if not is_traced(array) and np.isnan(array).any():
            raise ValueError(f"args must not hold NaN, which is not finite: {leaf}")
        return array

    args = () if value is None else tuple(value) if type(value) in (tuple, list) else (value,)
    return jax.tree.map(convert, args, is_leaf=is_list)


def like_state(value: Any, state: Tree, name: str, *, broadcast: bool = False) -> Tree:
    """`value` as a pytree with the structure and shapes of `state`."""
    leaves, tree = jax.tree.flatten(state)
    if type(state) in (list, tuple) and type(value) in (list, tuple):
        value = type(state)(value)
    elif hasattr(state, "_fields") and type(value) in (list, tuple) and len(value) == len(state):
        value = type(state)(*value)
    if broadcast and _typed_shape(value) == ():
        value = tree.unflatten([value] * len(leaves))
    try:
        parts = tree.flatten_up_to(value)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} must have the structure of u0, {tree}: {error}") from error
    shaped = []
    for part, leaf in zip(parts, leaves, strict=True):
        array = as_array(part, name)
        if array.shape != leaf.shape and not (array.size == 1 and (broadcast or leaf.size == 1)):
            raise ValueError(
                f"{name} has shape {array.shape}, but the state has shape {leaf.shape}: "
                "give one value for each component of u0"
            )
        single = array.reshape(()) if array.size == 1 else array
        shaped.append(namespace(array).broadcast_to(single, leaf.shape))
    return tree.unflatten(shaped)


def refuse_unknown(
    names: Iterable[str], known: Sequence[str], what: str, error: type[Exception] = TypeError
) -> None:
    for name in names:
        if name not in known:
            guess = "".join(
                f"did you mean {x!r}? " for x in difflib.get_close_matches(name, known, 1)
            )
            raise error(f"unknown {what} {name!r}: {guess}Choose from {', '.join(known)}")
