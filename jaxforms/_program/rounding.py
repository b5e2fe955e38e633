"""How much rounding blurs the value of a function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.precision import epsilon, real_dtype
from jaxforms._base.types import Scalar
from jaxforms._program import names
from jaxforms._program.capture import trace
from jaxforms._program.steps import Slot, Step, bind

# The error of a term is one of 2**4 values, up to 7.5 ulp: what a few operations gather.
_ERROR_BITS = 4


def rounding_noise(function: Callable[..., Array], *args: Array) -> Float[Array, "*shape"]:
    """A sample of the change in `function(*args)` if inputs and terms are off by a few ulp.

    It is a directional derivative, so a jump or a pole nearby is not mistaken for noise. Each
    error depends on the magnitude of its term alone, as real rounding does, so that a term
    added to one equation and taken from another still cancels.

    The first argument is the time, in which the function need not have a derivative.
    """
    traced = trace(function, *args)
    from_state = traced.program.depending_on(range(1, len(args)))

    def blurred(amount: Scalar) -> Array:
        blurring = partial(_bind_blurred, amount=amount, from_state=from_state)
        return traced(*(_blur(x, amount) for x in args), bind=blurring)

    zero = jnp.zeros((), real_dtype())
    _, noise = jax.jvp(blurred, (zero,), (zero + epsilon(),))
    return jnp.where(jnp.isfinite(noise), noise, 0)


def _bind_blurred(step: Step, operands: list[Array], amount: Scalar, from_state: set[Slot]) -> Any:
    if step.name in names.SUMS:
        # Only sums turn a small relative error of their terms into a large one of the result.
        operands = [_blur(x, amount) for x in operands]
    elif step.lacks_forward_rule:
        operands = lax.stop_gradient(operands)
    elif step.may_lack_forward_rule:
        # A loop or a branch may hand the time to a callback. The state must have a way through
        # it, or there would be no Jacobian.
        pairs = zip(step.inputs, operands, strict=True)
        operands = [x if slot in from_state else lax.stop_gradient(x) for slot, x in pairs]
    return bind(step, operands)


def _blur(x: Array, amount: Scalar) -> Array:
    if jax.typeof(x).dtype != real_dtype():
        return x
    return x * (1 + amount * _error_in_ulps(lax.stop_gradient(x)))


def _error_in_ulps(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A number of mean zero that the last bits of `x` decide, and that its sign does not."""
    bits = lax.bitcast_convert_type(x, jnp.dtype(f"int{8 * real_dtype().itemsize}"))
    largest = 2**_ERROR_BITS - 1
    return ((bits ^ (bits >> _ERROR_BITS)) & largest).astype(real_dtype()) - largest / 2
