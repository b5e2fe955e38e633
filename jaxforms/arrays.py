"""Small array helpers that serve NumPy and JAX alike."""

import math
import operator
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

Array = Any  # a NumPy array, a JAX array or a tracer
Tree = Any

# XLA:CPU hands reductions of this many elements to a library. That is slow for short
# axes, and it stops the loop around them from being compiled as one kernel.
_LIBRARY_SIZE = 4096
_SHORT_AXIS = 16


def real_dtype() -> np.dtype:
    """The precision in which everything is computed."""
    return np.dtype(np.float64 if jax.config.jax_enable_x64 else np.float32)


def epsilon() -> float:
    """The spacing of floats at 1."""
    return float(np.finfo(real_dtype()).eps)


def tiny() -> float:
    """A magnitude that counts as zero, with room below it before underflow."""
    return 1e-290 if real_dtype() == np.float64 else 1e-30


def is_traced(*trees: Tree) -> bool:
    """Whether a JAX transformation hides any of these values."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


with jax.core.eval_context():
    _NO_TRACE = get_opaque_trace_state()


def is_tracing() -> bool:
    """Whether a JAX transformation is under way, even if it hides none of our inputs."""
    return get_opaque_trace_state() != _NO_TRACE


def namespace(*trees: Tree) -> Any:
    """NumPy for known values, since it compiles nothing; `jax.numpy` for traced ones."""
    return jnp if is_traced(*trees) else np


def total(x: Array, axis: int, factor: Array = 1) -> Array:
    """`(factor * x).sum(axis)`, in the form that is fastest inside a compiled loop."""
    factors = (x,) if isinstance(factor, int) else (factor, x)
    shape = jnp.broadcast_shapes(*(part.shape for part in factors))
    if math.prod(shape) < _LIBRARY_SIZE or shape[axis] > _SHORT_AXIS:
        return reduce(operator.mul, factors).sum(axis)
    # Slices are multiplied, not the whole arrays, whose product would be stored.
    slices = (jnp.unstack(part, axis=axis - len(shape) * (axis >= 0)) for part in factors)
    return reduce(operator.add, (reduce(operator.mul, own) for own in zip(*slices, strict=True)))


def product(x: Array, matrix: Array) -> Array:
    """`x @ matrix` for a small matrix, without a call into a BLAS."""
    return total(x[..., None], -2, matrix)


def scatter_of(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Fixed pseudo-random numbers of either sign and of size 0.5 to 1: a generic direction."""
    generator = np.random.default_rng(seed)
    values = generator.uniform(0.5, 1, shape) * generator.choice([-1, 1], shape)
    return np.asarray(values, real_dtype())
