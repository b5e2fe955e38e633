"""Whether a smooth pulse may lie between two samples.

Far from a pulse nothing in a function's values tells of it. But the argument of its exp, tanh or
sigmoid is wide. Between two samples that may change only so much within the zone where the function
is not flat.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

NARROWEST_TICKS = 100  # a narrower pulse is lost in the rounding of t
_ZONE = 36  # exp(-36) is the spacing of floats at 1
_MOST_CHANGE = 18  # over which exp falls to 1e-8, so that a sample still shows it


def changes_too_much(low: Array, high: Array) -> Bool[Array, "..."]:
    """For arguments, along the first axis, that lie within these bounds."""
    return jnp.any(jnp.clip(high, -_ZONE, _ZONE) - jnp.clip(low, -_ZONE, _ZONE) > _MOST_CHANGE, 0)


def may_hide_pulse(
    z: Float[Array, "pulses samples"], slope: Float[Array, "pulses samples"], widths: Array | float
) -> Bool[Array, "intervals"]:
    """From the arguments `z` at the ends of some intervals, and their slopes."""
    left, right = z[:, :-1], z[:, 1:]
    # A parabola strays from its chord by a quarter of this, which leaves room for other curves.
    stray = (
        jnp.abs(widths * slope[:, :-1] - (right - left))
        + jnp.abs(widths * slope[:, 1:] - (right - left))
    ) / 2
    stray = jnp.where(jnp.isfinite(stray), stray, 0)
    return changes_too_much(jnp.minimum(left, right) - stray, jnp.maximum(left, right) + stray)
