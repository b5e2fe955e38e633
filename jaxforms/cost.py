"""The cost function of one subdomain: equation, invariants and initial value."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxforms.form import Form, neural_form
from jaxforms.network import Weights, networks
from jaxforms.subdomain import Subdomain
from jaxforms.system import System


def point_residuals(system: System, sub: Subdomain, s: Array, u: Array, du: Array) -> Array:
    """G, then the drift of each invariant; shape (points, states + invariants)."""

    def at_point(t: Array, u: Array, du: Array) -> Array:
        return jnp.concatenate([system.G(t, u, du), system.invariants(u) - sub.invariants])

    return jax.vmap(at_point)(sub.times(s), u, du)


def residual_vector(
    form: Form,
    weights: Weights,
    sub: Subdomain,
    s: Array,
    share: Array,
    equations: Callable[[Array, Array], Array],
    networks: Callable[[Weights, Array], Array] = networks,
) -> tuple[Array, ...]:
    """The parts of r in the cost |r|^2 / 2, with members on the last axis of all arrays.

    Parameters
    ----------
    weights
        Shape (m, H, states, members).
    s, share
        The points as fractions, the first of them 0 for mTSM, and their weights in the mean.
    equations
        `point_residuals` as a function of u and du, for all members.
    """
    at_points = Weights(*(jnp.expand_dims(w, -3) for w in weights))
    u, du = neural_form(form, at_points, sub.t0, sub.h, sub.u0, s[:, None, None], networks)
    # A point that is not in play yet may lie where the equation is NaN.
    playing = (share > 0)[:, None, None]
    rows = equations(jnp.where(playing, u, sub.u0), du)
    rows = jnp.where(playing, rows, 0) * jnp.sqrt(share)[:, None, None]
    return (rows, u[0] - sub.u0) if form.kind == "mtsm" else (rows,)


def cost(parts: tuple[Array, ...]) -> Array:
    """|r|^2 / 2 for each member."""
    return sum((part**2).reshape(-1, part.shape[-1]).sum(0) for part in parts) / 2
