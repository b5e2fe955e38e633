"""Keeping the solver independent of how its caller has set JAX up."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def own_settings() -> Iterator[None]:
    """JAX's defaults, for which the solver is written. It also serves as a decorator.

    The user's functions were captured before, under the user's settings, so they lose no check.
    """
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.disable_jit(False),
    ):
        yield
