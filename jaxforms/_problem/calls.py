"""Calling the user's functions on traced values, with errors that name the fix."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

Function = Callable[..., Any]

_ADVICE = {
    jax.errors.TracerBoolConversionError: (
        "it branches on a traced value with `if`, `and`, `min` or `max`. Use jnp.where, "
        "jnp.minimum or jnp.maximum (or lax.cond)"
    ),
    jax.errors.TracerArrayConversionError: (
        "it passes a traced value to NumPy. Use jax.numpy: jnp.sin for numpy.sin, jnp.array for "
        "numpy.array"
    ),
    jax.errors.ConcretizationTypeError: (
        "it turns a traced value into a Python number, as math.sin, float() and assignment into "
        "a NumPy array do. Use jax.numpy: jnp.sin for math.sin, and return a list or jnp.array"
    ),
}


def call(function: Function, name: str, leading: Sequence[Any], args: Sequence[Any]) -> Any:
    """`function(*leading, *args)`, where `leading` is the time and the state."""
    try:
        result = function(*leading, *args)
    except (TypeError, ValueError) as error:
        for kind, advice in _ADVICE.items():
            # NumPy wraps the tracer's complaint when it is assigned into an array.
            if isinstance(error, kind) or isinstance(error.__cause__, kind):
                raise TypeError(f"JAX cannot trace {name}: {advice}.") from error
        error.add_note(
            f"jaxforms called {name} with {len(leading)} leading arguments (time, then "
            f"the state) and {len(args)} from `args`."
        )
        raise
    if result is None:
        raise TypeError(f"{name} returned None: it must return its result")
    return result
