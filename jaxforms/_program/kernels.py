"""Forms of common operations that let XLA's CPU backend compile a loop as one kernel."""

import math
import operator
from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.capacity import MOST_COPIED_FLOATS
from jaxforms._base.types import Tree

# XLA:CPU hands reductions of this many elements to a library. That is slow for short
# axes, and it stops the loop around them from being compiled as one kernel.
_LIBRARY_SIZE = 4096
_SHORT_AXIS = 16


def short_sum(x: Array, axis: int, factor: Array | None = None) -> Array:
    """`(factor * x).sum(axis)`, in the form that is fastest inside a compiled loop."""
    factors = (x,) if factor is None else (factor, x)
    shape = jnp.broadcast_shapes(*(part.shape for part in factors))
    if math.prod(shape) < _LIBRARY_SIZE or shape[axis] > _SHORT_AXIS:
        return reduce(operator.mul, factors).sum(axis)
    # Slices are multiplied, not the whole arrays, whose product would be stored.
    slices = (jnp.unstack(part, axis=axis - len(shape) * (axis >= 0)) for part in factors)
    return reduce(operator.add, (reduce(operator.mul, own) for own in zip(*slices, strict=True)))


def small_product(
    x: Float[Array, "*lead k"], matrix: Float[Array, "k j"]
) -> Float[Array, "*lead j"]:
    """`x @ matrix` for a small matrix, without a call into a BLAS."""
    return short_sum(x[..., None], -2, matrix)


def polynomial(
    coefficients: Float[Array, "*lead terms"], x: Float[Array, "samples"]
) -> Float[Array, "*lead samples"]:
    """The constant term comes first. Horner's rule, written out, runs in vector registers."""
    value = coefficients[..., -1:]
    for j in reversed(range(coefficients.shape[-1] - 1)):
        value = coefficients[..., j : j + 1] + x * value
    return value


def stored(arrays: Tree) -> Tree:
    """The same values, which XLA would otherwise compute anew for each of their readers."""
    return lax.optimization_barrier(arrays)


def as_one_kernel(function: Callable[..., Tree], *args: Tree) -> Tree:
    """`function(*args)`, inside a loop of one pass.

    XLA:CPU compiles a loop as one kernel where it can. Left outside, the few dozen small
    operations around a march are scheduled on a thread pool, which takes longer than the march.
    """
    jitted = jax.jit(function)  # so that it is traced only once
    result = jitted.eval_shape(*args)
    if sum(x.size for x in jax.tree.leaves(result)) > MOST_COPIED_FLOATS:
        return jitted(*args)
    first = lax.optimization_barrier(jnp.bool(True)), jax.tree.map(jnp.zeros_like, result)
    return lax.while_loop(
        lambda carry: carry[0], lambda _: (jnp.bool(False), jitted(*args)), first
    )[1]
