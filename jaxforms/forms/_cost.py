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
    return sum((terms**2).sum(0) for terms in cost_terms(residuals, gap, share)) / 2


def cost_terms(
    residuals: Float[Array, "points rows *members"],
    gap: Float[Array, "states *members"] | None = None,
    share: Float[Array, "points"] | None = None,
) -> list[Float[Array, "terms *members"]]:
    """The numbers whose squares add up to twice the cost."""
    residuals = jnp.asarray(residuals)
    if share is None:
        weighted = residuals / len(residuals) ** 0.5
    else:
        share = jnp.reshape(share, (-1,) + (1,) * (residuals.ndim - 1))
        weighted = jnp.where(share > 0, residuals, 0) * jnp.sqrt(share)
    terms = [weighted.reshape(-1, *residuals.shape[2:])]
    return terms if gap is None else [*terms, jnp.atleast_1d(gap)]
