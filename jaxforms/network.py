"""The feedforward networks N_k(x) = sum_j rho_jk sigmoid(nu_jk x + eta_jk) + gamma_k."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._program.kernels import short_sum
from jaxforms._program.tracers import is_traced
from jaxforms.inputs import as_count, as_real


class Weights(NamedTuple):
    """Input weights, input biases, output weights and output biases of m networks.

    In `Solution.weights` the shapes are (subdomains, states, m, H), and (subdomains, states, m)
    for `gamma`. The functions here take (m, H, ...) and (m, ...), which keeps the long axes last.
    """

    nu: Array
    eta: Array
    rho: Array
    gamma: Array


def networks(weights: Weights, x: Array) -> Array:
    """N_k(x), shape (m, ...). `x` broadcasts against the trailing axes of the weights."""
    nu, eta, rho, gamma = weights
    return short_sum(jax.nn.sigmoid(nu * x + eta), 1, rho) + gamma


def frozen_networks(weights: Weights, x: Array) -> Array:
    """`networks`, where all neurons have the same modest `nu`, and so share one exponential."""
    nu, eta, rho, gamma = weights
    sigma = lax.optimization_barrier(1 / (1 + np.exp(-eta) * jnp.exp(-nu[:1, :1] * x)))
    return short_sum(sigma, 1, rho) + gamma


@jax.custom_jvp
def trained_networks(weights: Weights, x: Array) -> Array:
    """`networks`, for the gradient in the weights of a cost that holds a derivative in `x`.

    Autodiff would store a dozen arrays of all neurons at all points; these rules store one.
    The weights have length 1 on the first trailing axis, which is that of the points.
    """
    return networks(weights, x)


@trained_networks.defjvp
def _time_derivative(primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, slope = _value_and_slope(*primals)
    return value, slope * tangents[1]


@jax.custom_vjp
def _value_and_slope(weights: Weights, x: Array) -> tuple[Array, Array]:
    return _forward(weights, x)[0]


def _forward(weights: Weights, x: Array) -> tuple[tuple[Array, Array], Any]:
    nu, eta, rho, gamma = weights
    # The barriers keep XLA from computing a shared array again for each of its users.
    sigma = lax.optimization_barrier(jax.nn.sigmoid(nu * x + eta))
    value = short_sum(rho * sigma, 1) + gamma
    slope = short_sum(rho * nu * sigma * (1 - sigma), 1)
    return (value, slope), (weights, x, sigma)


def _backward(saved: Any, cotangents: tuple[Array, Array]) -> tuple[Weights, None]:
    (nu, _, rho, _), x, sigma = saved
    by_value, by_slope = (c[:, None] for c in lax.optimization_barrier(cotangents))
    bell = sigma * (1 - sigma)
    by_z = bell * (by_value + by_slope * nu * (1 - 2 * sigma))

    def over_points(terms: Array) -> Array:
        return short_sum(terms, 2)[:, :, None]

    by_rho_nu = over_points(by_slope * bell)
    return Weights(
        nu=rho * (over_points(by_z * x) + by_rho_nu),
        eta=rho * over_points(by_z),
        rho=over_points(by_value * sigma) + nu * by_rho_nu,
        gamma=over_points(by_value)[:, 0],
    ), None


_value_and_slope.defvjp(_forward, _backward)


class Start(NamedTuple):
    """Initial weights as numbers, so that constant and random starts share a compilation."""

    low: Array
    high: Array
    seed: Array

    def draw(self, order: int, hidden: int, states: int) -> Weights:
        """Network k gets the same draw whatever the order."""
        key = jax.random.key(self.seed)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(order))
        unit = jax.vmap(lambda key: jax.random.uniform(key, (3 * hidden + 1, states)))(keys)
        return split_weights(self.low + (self.high - self.low) * unit)


def split_weights(stacked: Array) -> Weights:
    """The weights in an array of shape (m, 3 H + 1, ...)."""
    hidden = stacked.shape[1] // 3
    nu, eta, rho = (stacked[:, k * hidden : (k + 1) * hidden] for k in range(3))
    return Weights(nu, eta, rho, stacked[:, -1])


def stack_weights(weights: Weights) -> Array:
    return jnp.concatenate([*weights[:3], weights.gamma[:, None]], axis=1)


@dataclass(frozen=True)
class Constant:
    """Start every weight of every subdomain at `value`."""

    value: Any

    def __post_init__(self) -> None:
        as_real(self.value, "the value of Constant")

    def start(self) -> Start:
        value = as_real(self.value, "the value of Constant")
        return Start(value, value, np.uint32(0))


@dataclass(frozen=True)
class Uniform:
    """Start from weights drawn uniformly from [low, high], the same in every subdomain."""

    low: Any
    high: Any
    seed: Any = 0

    def __post_init__(self) -> None:
        low, high, _ = self.start()
        if not is_traced(low, high) and low > high:
            raise ValueError(f"Uniform needs low <= high, got {self.low} and {self.high}")

    def start(self) -> Start:
        seed = self.seed
        seed = (
            seed.astype(np.uint32)
            if is_traced(seed)
            else np.uint32(as_count(seed, "seed", 0, 2**32 - 1))
        )
        return Start(as_real(self.low, "low"), as_real(self.high, "high"), seed)
