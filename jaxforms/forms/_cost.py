"""The cost function of one subdomain."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def cost(
    residuals: Float[Array, "points rows *members"],
    gap: Float[Array, "states *members"] | None = None,
    share: Float[Array, "points"] | None = None,
) -> Float[Array, "*members"]:
    """E = (sum_i share_i |residuals_i|^2 + |gap|^2) / 2, over the points i.

    Parameters
    ----------
    residuals
        Shape (points, rows): at each point, G(t, u, u') and the drift of any invariants.
    gap
        For mTSM, the form's value at the start of the subdomain less u0.
    share
        The weight of each point; by default they make a mean. A point without any is ignored.

    Further axes after these are kept, and hold problems of their own.
    """
    # One axis at a time, since XLA:CPU does not keep a loop with a long sum in one kernel.
    E = (weighted(residuals, share) ** 2).sum(0).sum(0)
    return E / 2 if gap is None else (E + (jnp.atleast_1d(gap) ** 2).sum(0)) / 2


def weighted(
    residuals: Float[Array, "points rows *members"], share: Float[Array, "points"] | None
) -> Float[Array, "points rows *members"]:
    """The residuals times the root of their share."""
    residuals = jnp.asarray(residuals)
    if share is None:
        return residuals / len(residuals) ** 0.5
    share = jnp.reshape(share, (-1,) + (1,) * (residuals.ndim - 1))
    return jnp.where(share > 0, residuals, 0) * jnp.sqrt(share)
