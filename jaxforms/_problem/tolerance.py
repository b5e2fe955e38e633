"""What counts as an error of one tolerance."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import epsilon, real_dtype, tiny
from jaxforms._base.types import Scalar, Vector
from jaxforms._program.tracers import namespace

LOOSEST_RTOL = 1e-2  # past this the estimate of the error means little
# A component is followed down to this many epsilon squared of its peak, 1e-30 in float64.
_DEEPEST_DIP = 20
# The share of its largest value that counts as the size of a component that passes through zero.
_CROSSING_SHARE = 0.05


def tightest_rtol() -> float:
    return 1e-13 if real_dtype() == np.float64 else 1e-6


class Tolerance(NamedTuple):
    rtol: Scalar
    atol: Vector  # zero where the user left it out

    @classmethod
    def of(cls, rtol: Scalar, atol: Vector) -> Tolerance:
        """The tolerance that is used when these are asked for."""
        return cls(rtol=namespace(rtol).minimum(rtol, LOOSEST_RTOL), atol=atol)

    def floor(self, peak: Vector) -> Vector:
        """The absolute part. Without `atol` it is each component's own, so units do not matter.

        It lets a component leave an exact zero, and is small enough that one which dips by
        twenty orders of magnitude and regrows keeps its relative accuracy.
        """
        return self.atol + self.rtol * epsilon() ** 2 * _DEEPEST_DIP * peak + tiny()

    def scale(self, first: Vector, last: Vector, size: Vector, peak: Vector) -> Vector:
        """The error allowed on a subdomain, from the magnitudes at its ends and its largest one.

        The smaller end decides, so that a decay keeps its relative accuracy.
        """
        smaller_end = jnp.minimum(first, last)
        return self.floor(peak) + self.rtol * jnp.maximum(smaller_end, _CROSSING_SHARE * size)


def magnitude(
    u: Float[Array, "states ..."], partner: np.ndarray | None
) -> Float[Array, "states ..."]:
    """|u|, where both parts of a complex number have the larger one's."""
    if partner is None:
        return jnp.abs(u)
    copies = np.arange(0, len(u), len(partner))[:, None]
    return jnp.maximum(jnp.abs(u), jnp.abs(u[(copies + partner).ravel()]))
