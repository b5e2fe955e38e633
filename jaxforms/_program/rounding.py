"""How much rounding blurs the value of a function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.precision import epsilon, real_dtype
from jaxforms._program.capture import Step, bind, capture

# Only sums turn a small relative error of their terms into a large one of the result.
_SUMS = {"add", "add_any", "sub", "reduce_sum", "dot_general", "cumsum"}


def rounding_noise(function: Callable[..., Array], *args: Array) -> Array:
    """A sample of the change in `function(*args)` if inputs and terms are off by a few ulp.

    It is a directional derivative, so a jump or a pole nearby is not mistaken for noise. Each
    error depends on the magnitude of its term alone, as real rounding does, so that a term
    added to one equation and taken from another still cancels.
    """
    traced = capture(function, *args, lift_scalars=False)

    def blurred(amount: Array) -> Array:
        def blur(x: Array) -> Array:
            if jnp.result_type(x) != real_dtype():
                return x
            return x * (1 + amount * _ulps(lax.stop_gradient(x)))

        def blurring(step: Step, operands: list[Array]) -> Any:
            return bind(step, [*map(blur, operands)] if step.primitive.name in _SUMS else operands)

        return traced(*map(blur, args), bind=blurring)

    zero = jnp.zeros((), real_dtype())
    noise = jax.jvp(blurred, (zero,), (zero + epsilon(),))[1]
    return jnp.where(jnp.isfinite(noise), noise, 0)


def _ulps(x: Array) -> Array:
    """A number in [-7.5, 7.5] that the last bits of `x` decide."""
    bits = lax.bitcast_convert_type(x, jnp.int64 if real_dtype().itemsize == 8 else jnp.int32)
    return ((bits ^ (bits >> 4)) & 15).astype(real_dtype()) - 7.5
