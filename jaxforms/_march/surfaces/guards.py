"""The *guards* of the surfaces: functions that are positive for as long as the modes hold.

There is one for each entry on the near side, one for each on the far side, and a last one for the
share of a sliding motion. Each is the distance to the nearer of two bounds.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.types import Scalar, Vector
from jaxforms._problem.sliding import BothSides
from jaxforms._problem.system import System
from jaxforms._program.switches.sites import Reading

_REACH_SEED, _REACH_TRIES = 9, 2  # one generic change may cancel by chance, and two hardly will
NEVER_ZERO = 1.0  # in the place of a guard that is not watched

PerGuard = Float[Array, "2*entries+1 *points"]


class Moment(NamedTuple):
    t: Scalar
    u: Vector
    du: Vector


def distance(reading: Reading) -> BothSides:
    """To the nearer bound. An entry that has no value or no mode has no bound either."""
    nearer = jnp.minimum(reading.x - reading.lower, reading.upper - reading.x)
    return jnp.where(jnp.isfinite(nearer + reading.below), nearer, NEVER_ZERO)


def guards(system: System, at: Moment) -> PerGuard:
    share = system.share(*at)
    near, far = distance(system.surfaces(*at))
    return jnp.concatenate([near, far, jnp.minimum(share, 1 - share)[None]])


def share_slack() -> float:
    """By which a share may leave [0, 1]. The motion is continuous there, so the error is less."""
    return epsilon() ** 0.5


def reach(system: System, at: Moment, change: Moment) -> BothSides:
    """About how far x moves if each number of a point changes by so much, in any direction."""

    def moved(seed: int) -> BothSides:
        tangent = Moment(
            *(z * generic_numbers(np.shape(z), seed + k) for k, z in enumerate(change))
        )
        return jnp.abs(jax.jvp(lambda at: system.surfaces(*at).x, (at,), (tangent,))[1])

    moves = jnp.stack([moved(_REACH_SEED + len(at) * k) for k in range(_REACH_TRIES)])
    return jnp.nan_to_num(moves.max(0), posinf=0)
