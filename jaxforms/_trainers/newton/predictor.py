"""The slopes from which the iteration starts."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxforms._base.types import AtPoints, Flag, Scalar
from jaxforms._problem.subdomain import Subdomain
from jaxforms._program.kernels import polynomial, small_product
from jaxforms._trainers.base import Task
from jaxforms._trainers.newton.scheme import PREDICTOR_TERMS, Scheme

_FARTHEST = 2  # lengths of the last trial; further out a polynomial does more harm than good


class Trend(NamedTuple):
    """The slopes of the last trial, as a polynomial in (elapsed - end) / length."""

    coefficients: Float[Array, "states terms"]
    end: Scalar
    length: Scalar  # 0 before the first trial


def no_trend(states: int) -> Trend:
    zero = jnp.zeros(())
    return Trend(coefficients=jnp.zeros((states, PREDICTOR_TERMS)), end=zero, length=zero)


def trend_of(scheme: Scheme, sub: Subdomain, K: AtPoints, converged: Flag) -> Trend:
    coefficients = jnp.where(converged, small_product(K, scheme.to_powers), 0)
    return Trend(coefficients=coefficients, end=sub.start + sub.length, length=sub.length)


def predict(scheme: Scheme, task: Task, trend: Trend) -> AtPoints:
    """The trend continued; after a restart the slope at the start, unless this is a retry."""
    sub, unit = task.sub, jnp.where(trend.length > 0, trend.length, 1)
    x = jnp.minimum((sub.start - trend.end + scheme.nodes * sub.length) / unit, _FARTHEST)
    K = polynomial(trend.coefficients, x)
    return jnp.where(task.fresh & (trend.end <= sub.start), task.du0[:, None], K)
