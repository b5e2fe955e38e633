"""The feedforward networks of which a neural form is made."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxforms._program.kernels import short_sum


class Weights(NamedTuple):
    """Input weights `nu`, input biases `eta`, output weights `rho` and output biases `gamma`.

    For m networks of H neurons, the functions of `jaxforms.forms` take the shapes
    (m, H, states), and (m, states) for `gamma`. In `Solution.weights` the subdomains and the
    states come first: (subdomains, states, m, H) and (subdomains, states, m).
    """

    nu: Float[Array, "m H *states"]
    eta: Float[Array, "m H *states"]
    rho: Float[Array, "m H *states"]
    gamma: Float[Array, "m *states"]


Networks = Callable[[Weights, Array], Array]
StackedWeights = Float[Array, "m 3*H+1 *states"]


def networks(weights: Weights, x: ArrayLike) -> Float[Array, "m ..."]:
    """N_k(x) = sum_j rho_kj sigmoid(nu_kj x + eta_kj) + gamma_k, for k = 1 to m.

    `x` broadcasts against the axis of the states, and k is the first axis of the result. So a
    number gives the shape (m, states), and a column (points, 1) gives (m, points, states).
    """
    (nu, eta, rho, gamma), x = aligned(weights, jnp.asarray(x))
    return short_sum(jax.nn.sigmoid(nu * x + eta), 1, rho) + gamma


def aligned(weights: Weights, x: Array) -> tuple[Weights, Array]:
    """Both with axes of length 1 put in, so that `x` meets the axes that follow m and H."""
    nu, eta, rho, gamma = weights
    missing = max(x.ndim + 2 - nu.ndim, 0)

    def padded(w: Array, after: int) -> Array:
        return w.reshape(w.shape[:after] + (1,) * missing + w.shape[after:])

    weights = Weights(
        nu=padded(nu, 2), eta=padded(eta, 2), rho=padded(rho, 2), gamma=padded(gamma, 1)
    )
    return weights, x.reshape((1,) * (weights.nu.ndim - x.ndim) + x.shape)


def stack_weights(weights: Weights) -> StackedWeights:
    """All weights as one array, which is how a solution stores them."""
    return jnp.concatenate([weights.nu, weights.eta, weights.rho, weights.gamma[:, None]], axis=1)


def split_weights(stacked: StackedWeights) -> Weights:
    hidden = stacked.shape[1] // 3
    nu, eta, rho = (stacked[:, k * hidden : (k + 1) * hidden] for k in range(3))
    return Weights(nu=nu, eta=eta, rho=rho, gamma=stacked[:, -1])
