"""Cheaper forms of two operations that equations are full of. Each returns None to decline."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._program.kernels import short_sum
from jaxforms._program.tracers import is_traced

SMALL_PRODUCT = 256  # multiplications


def _power(base: Array, exponent: Array) -> Array | None:
    """A multiple of 1/2, as in an inverse-square law: `pow` is twenty times slower than a root."""
    if is_traced(exponent) or np.ndim(exponent) or jnp.result_type(base, exponent).kind != "f":
        return None
    halves = 2 * float(exponent)
    if not halves.is_integer() or abs(halves) > 16:
        return None
    if halves % 2 == 0:
        return lax.integer_pow(base, int(halves) // 2)
    return _root_power(base, int(halves))


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _root_power(base: Array, halves: int) -> Array:
    return lax.integer_pow(lax.sqrt(base), halves)


@_root_power.defjvp
def _root_power_jvp(halves: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    # By the chain rule through the root, the slope at zero would be 0 / 0.
    (base,), (tangent,) = primals, tangents
    return _root_power(base, halves), halves / 2 * _root_power(base, halves - 2) * tangent


def _matrix_times_vector(a: Array, b: Array, *, dimension_numbers: Any, **_: Any) -> Array | None:
    """A small product, for which the call into a library would cost more than the march's step."""
    (of_a, of_b), (batch, _) = dimension_numbers
    if batch or len(of_a) != 1 or min(a.ndim, b.ndim) != 1 or a.dtype != b.dtype:
        return None
    if max(a.size, b.size) > SMALL_PRODUCT:
        return None
    return short_sum(jnp.moveaxis(a, of_a[0], -1), -1, jnp.moveaxis(b, of_b[0], -1))


CHEAPER: dict[str, Any] = {"pow": _power, "dot_general": _matrix_times_vector}
