"""`networks` for two special uses, in which the same values come cheaper."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._program.kernels import short_sum
from jaxforms.forms._network import Weights, aligned, networks


def frozen_networks(weights: Weights, x: Array) -> Array:
    """`networks`, where all neurons have the same modest `nu`, and so share one exponential."""
    (nu, eta, rho, gamma), x = aligned(weights, x)
    sigma = lax.optimization_barrier(1 / (1 + np.exp(-eta) * jnp.exp(-nu[:1, :1] * x)))
    return short_sum(sigma, 1, rho) + gamma


def trained_networks(weights: Weights, x: Array) -> Array:
    """`networks`, for the gradient in the weights of a cost that holds a derivative in `x`.

    Autodiff would store a dozen arrays of all neurons at all points; the rules below store one.
    The points are the first axis of `x`, and the weights have no such axis.
    """
    return _networks_with_rules(aligned(weights, x)[0], x)


@jax.custom_jvp
def _networks_with_rules(weights: Weights, x: Array) -> Array:
    return networks(weights, x)


@_networks_with_rules.defjvp
def _along_x(
    primals: tuple[Weights, Array], tangents: tuple[Weights, Array]
) -> tuple[Array, Array]:
    value, slope = _value_and_slope(*primals)
    return value, slope * tangents[1]


@jax.custom_vjp
def _value_and_slope(weights: Weights, x: Array) -> tuple[Array, Array]:
    return _forward(weights, x)[0]


_Saved = tuple[Weights, Array, Array]  # with x and the sigmoids


def _forward(weights: Weights, x: Array) -> tuple[tuple[Array, Array], _Saved]:
    nu, eta, rho, gamma = weights
    # The barriers keep XLA from computing a shared array again for each of its users.
    sigma = lax.optimization_barrier(jax.nn.sigmoid(nu * x + eta))
    value = short_sum(rho * sigma, 1) + gamma
    slope = short_sum(rho * nu * sigma * (1 - sigma), 1)
    return (value, slope), (weights, x, sigma)


def _backward(saved: _Saved, cotangents: tuple[Array, Array]) -> tuple[Weights, None]:
    """The chain rule through z = nu x + eta, where the sigmoid's slope is sigma (1 - sigma)."""
    (nu, _, rho, _), x, sigma = saved
    by_value, by_slope = (c[:, None] for c in lax.optimization_barrier(cotangents))
    bell = sigma * (1 - sigma)
    by_z = bell * (by_value + by_slope * nu * (1 - 2 * sigma))

    def over_points(terms: Array) -> Array:
        return short_sum(terms, 2)[:, :, None]

    by_rho_nu = over_points(by_slope * bell)
    gradient = Weights(
        nu=rho * (over_points(by_z * x) + by_rho_nu),
        eta=rho * over_points(by_z),
        rho=over_points(by_value * sigma) + nu * by_rho_nu,
        gamma=over_points(by_value)[:, 0],
    )
    return gradient, None


_value_and_slope.defvjp(_forward, _backward)
