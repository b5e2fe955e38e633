"""The numbers, choices and names that users type, checked and converted."""

import difflib
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.capacity import MOST_COUNTED
from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Scalar, Tree
from jaxforms._program.tracers import is_traced, namespace


def is_key(value: Any) -> bool:
    """Whether `value` is a `jax.random.key`, or the shape of one. NumPy cannot hold it."""
    is_jax = isinstance(value, jax.Array | jax.ShapeDtypeStruct)
    return is_jax and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def is_numeric(value: Any) -> bool:
    """Whether `value` is a number or an array of numbers."""
    if isinstance(value, jax.Array):
        return not is_key(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).dtype.kind in "biufc"
    return isinstance(value, numbers.Number)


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


def require_function(value: Any, name: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {value!r}")


def as_reals(value: Any, name: str, *, finite: bool = True) -> Array:
    """A real array of any shape."""
    array = as_array(value, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real, got {value!r}")
    if finite:
        require_finite(array, name)
    return array


def as_real(value: Any, name: str, *, positive: bool = False, finite: bool = True) -> Scalar:
    """One real number."""
    array = as_reals(value, name, finite=finite)
    if array.ndim:
        raise ValueError(f"{name} must be one number, got shape {array.shape}")
    if positive and not is_traced(array) and not array > 0:
        raise ValueError(f"{name} must be positive, got {value!r}")
    return array


def as_times(value: Any, name: str) -> Float[Array, "times"]:
    """One time or several, as a vector."""
    array = as_reals(sorted(value) if isinstance(value, set) else value, name)
    if array.ndim > 1:
        raise ValueError(f"{name} must be a flat list of times, got shape {array.shape}")
    return array.reshape(-1)


def as_count(value: Any, name: str, least: int, most: int = MOST_COUNTED) -> int:
    """A whole number that decides a shape or a loop. `1e5` is one."""
    if is_traced(value):
        raise TypeError(f"{name} must be a plain integer, not a traced value")
    is_number = is_numeric(value) and np.ndim(value) == 0 and not isinstance(value, bool | complex)
    if not is_number or not float(value).is_integer():
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {most:,}, got {value}")
    return int(value)


def as_choice(value: Any, name: str, choices: tuple[Any, ...]) -> Any:
    if np.ndim(value) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return choices[choices.index(value)]


def as_switch(value: Any, name: str) -> bool:
    return as_choice(value, name, (False, True))


def refuse_unknown(
    names: Iterable[str], known: Sequence[str], what: str, error: type[Exception] = TypeError
) -> None:
    for name in names:
        if name not in known:
            guess = "".join(
                f"did you mean {x!r}? " for x in difflib.get_close_matches(name, known, 1)
            )
            raise error(f"unknown {what} {name!r}: {guess}Choose from {', '.join(known)}")
