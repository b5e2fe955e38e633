"""What counts as an error of one tolerance."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxforms._base.precision import epsilon, real_dtype, tiny


def tightest_rtol() -> float:
    return 1e-13 if real_dtype() == np.float64 else 1e-6


class Tolerance(NamedTuple):
    """`atol` has one entry per state, and is zero where the user left it out."""

    rtol: Array
    atol: Array

    def floor(self, peak: Array) -> Array:
        """The absolute part. Without `atol` it is each component's own, so units do not matter.

        It lets a component leave an exact zero, and is small enough that one which dips by
        twenty orders of magnitude and regrows keeps its relative accuracy.
        """
        return self.atol + self.rtol * epsilon() ** 2 * 20 * peak + tiny()

    def scale(self, first: Array, last: Array, size: Array, peak: Array) -> Array:
        """The error allowed on a subdomain, from the magnitudes at its ends and its largest one.

        The smaller end decides, so that a decay keeps its relative accuracy; the share of
        `size` lets a component pass through zero.
        """
        return self.floor(peak) + self.rtol * jnp.maximum(jnp.minimum(first, last), 0.05 * size)


def magnitude(u: Array, partner: np.ndarray | None) -> Array:
    """|u| along the first axis, where both parts of a complex number have the larger one's."""
    if partner is None:
        return jnp.abs(u)
    copies = np.arange(0, len(u), len(partner))[:, None]
    return jnp.maximum(jnp.abs(u), jnp.abs(u[(copies + partner).ravel()]))
