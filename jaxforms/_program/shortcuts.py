"""Cheaper forms of two operations that equations are full of. Each returns None to decline.

They give the values of JAX's own primitives up to rounding, also at zeros, infinities and NaN.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Inexact

from jaxforms._program import names
from jaxforms._program.jaxprs import Params
from jaxforms._program.tracers import is_traced

# Up to this many multiplications, the call into a library costs more than the product itself.
SMALL_PRODUCT = 256
# The rounding error of a root grows with its power. Up to this exponent it is a few ulp.
LARGEST_EXPONENT = 8

# JAX computes narrower floats in a wider type, and integers and Booleans follow other rules.
_REAL_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))
_INEXACT_DTYPES = (*_REAL_DTYPES, np.dtype(np.complex64), np.dtype(np.complex128))


def _power(operands: Sequence[Array], _params: Params) -> Float[Array, "*shape"] | None:
    """A multiple of 1/2, as in an inverse-square law: `pow` is twenty times slower than a root."""
    base, exponent = operands
    if is_traced(exponent) or np.ndim(exponent) or jax.typeof(base).dtype not in _REAL_DTYPES:
        return None
    if not is_cheap_exponent(float(exponent)):
        return None
    halves = int(2 * float(exponent))
    return _root_power(base, halves) if halves % 2 else lax.integer_pow(base, halves // 2)


def is_cheap_exponent(exponent: float) -> bool:
    """Whether a power with this exponent is computed from a root and products."""
    return abs(exponent) <= LARGEST_EXPONENT and (2 * exponent).is_integer()


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _root_power(base: Float[Array, "*shape"], halves: int) -> Float[Array, "*shape"]:
    """`base ** (halves / 2)`, for an odd number of halves."""
    # `pow` ignores the sign of -0.0 and of -inf, whose roots would be -0.0 and NaN.
    root = lax.abs(lax.sqrt(lax.select(base == -np.inf, lax.neg(base), base)))
    return lax.integer_pow(root, halves)


@_root_power.defjvp
def _root_power_jvp(
    halves: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    # By the chain rule through the root, the slope at zero would be 0 / 0.
    (base,), (tangent,) = primals, tangents
    return _root_power(base, halves), halves / 2 * _root_power(base, halves - 2) * tangent


def _product_with_vector(
    operands: Sequence[Array], params: Params
) -> Inexact[Array, "*free"] | None:
    """A small array times a vector, as a sum that XLA fuses with the operations around it."""
    a, b = operands
    (axes_of_a, axes_of_b), (batch_axes, _) = params[names.PRODUCT_AXES]
    if batch_axes or len(axes_of_a) != 1 or min(a.ndim, b.ndim) != 1:
        return None
    if max(a.size, b.size) > SMALL_PRODUCT or not _is_plain_product(a, b, params):
        return None
    a, b = jnp.moveaxis(a, axes_of_a[0], -1), jnp.moveaxis(b, axes_of_b[0], -1)
    rank = max(a.ndim, b.ndim)
    return (lax.broadcast_to_rank(a, rank) * lax.broadcast_to_rank(b, rank)).sum(-1)


def _is_plain_product(a: Array, b: Array, params: Params) -> bool:
    """Whether a product is computed in the one floating type of its factors, wherever they lie."""
    dtype, result_dtype = jax.typeof(a).dtype, params[names.PRODUCT_DTYPE]
    # The precision is None, a pair of lower bounds, or an algorithm that names types of its own.
    names_algorithm = isinstance(
        params[names.PRODUCT_PRECISION], lax.DotAlgorithm | lax.DotAlgorithmPreset
    )
    return (
        dtype in _INEXACT_DTYPES
        and jax.typeof(b).dtype == dtype
        and (result_dtype is None or result_dtype == dtype)
        and not names_algorithm
        and params[names.PRODUCT_SHARDING] is None
    )


SHORTCUTS: dict[str, Callable[[Sequence[Array], Params], Array | None]] = {
    names.POWER: _power,
    names.PRODUCT: _product_with_vector,
}
