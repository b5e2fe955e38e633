"""The cost function of one subdomain."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Inexact


def cost(
    residuals: Inexact[Array, "points rows *members"],
    gap: Inexact[Array, "states *members"] | None = None,
    share: Float[Array, "points"] | None = None,
) -> Float[Array, "*members"]:
    """E = (sum_i share_i |residuals_i|^2 + |gap|^2) / 2, over the points i.

    Parameters
    ----------
    residuals
        Shape (points, rows): at each point, G(t, u, u') and the drift of any invariants.
        They may be complex. Shape (points,) is one row.
    gap
        For mTSM, the form's value at the start of the subdomain less u0.
    share
        The weight of each point; by default they make a mean. A point without any is ignored.

    Further axes after these are kept, and hold problems of their own.
    """
    residuals = jnp.asarray(residuals)
    if residuals.ndim < 2:
        residuals = residuals.reshape(-1, 1)
    # One axis at a time, since XLA:CPU does not keep a loop with a long sum in one kernel.
    E = _squared_modulus(weighted(residuals, share)).sum(0).sum(0)
    if gap is not None:
        E += _squared_modulus(jnp.atleast_1d(jnp.asarray(gap))).sum(0)
    return E / 2


def _squared_modulus(x: Inexact[Array, "*shape"]) -> Float[Array, "*shape"]:
    """It takes no root, whose derivatives would fail at zero."""
    return x.real**2 + x.imag**2 if jnp.iscomplexobj(x) else x**2


def weighted(
    residuals: Inexact[Array, "points rows *members"], share: Float[Array, "points"] | None
) -> Inexact[Array, "points rows *members"]:
    """The residuals times the root of their share."""
    if share is None:
        return residuals / len(residuals) ** 0.5
    share = jnp.asarray(share).reshape((-1,) + (1,) * (residuals.ndim - 1))
    return jnp.where(share > 0, residuals, 0) * jnp.sqrt(share)
