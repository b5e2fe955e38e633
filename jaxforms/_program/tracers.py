"""Telling known values from traced ones."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import get_opaque_trace_state

from jaxforms._base.types import Tree


def outside_traces() -> AbstractContextManager[Any]:
    """A context in which known values stay known, also inside a caller's `jit`."""
    return jax.core.eval_context()


with outside_traces():
    _NO_TRACE = get_opaque_trace_state()


def is_tracing() -> bool:
    """Whether a JAX transformation is under way, even if it hides none of our inputs."""
    return get_opaque_trace_state() != _NO_TRACE


def is_traced(*trees: Tree) -> bool:
    """Whether a JAX transformation hides any of these values."""
    # An eager solve asks this dozens of times, mostly about plain arrays.
    if len(trees) == 1 and isinstance(trees[0], np.ndarray | float):
        return False
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def derivative_order(tree: Tree) -> int:
    """How many derivatives are being taken in these values. A `jit` hides those outside it."""
    traces = set()
    for x in jax.tree.leaves(tree):
        while isinstance(x, jax.core.Tracer):
            if hasattr(x, "tangent"):
                traces.add(id(x._trace))
            x = getattr(x, "primal", getattr(x, "val", None))
    return len(traces)


def namespace(*trees: Tree) -> Any:
    """NumPy for known values, since it compiles nothing; `jax.numpy` for traced ones."""
    return jnp if is_traced(*trees) else np


def on_host(array: Array) -> Array:
    """A known array as NumPy's, on which slicing and arithmetic compile nothing."""
    return array if is_traced(array) else np.asarray(array)
