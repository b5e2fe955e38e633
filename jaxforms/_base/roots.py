"""Giving a root that is already known the derivatives of a root."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from jaxforms._base.types import Flag, Scalar

_STEPS = 2  # each Newton step doubles the orders that are right, so two give three derivatives


def moving_root(
    value_and_slope: Callable[[Scalar], tuple[Scalar, Scalar]], root: Scalar, is_root: Flag
) -> Scalar:
    """Newton's method from the root leaves its value as it is, and moves it with the inputs."""
    for _ in range(_STEPS):
        value, slope = value_and_slope(root)
        moves = is_root & (slope != 0)
        value, slope = jnp.where(moves, value, 0), jnp.where(moves, slope, 1)
        root -= (value - lax.stop_gradient(value)) / slope
    return root
