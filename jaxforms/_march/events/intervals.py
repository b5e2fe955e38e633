"""What the samples at the two ends of an interval tell about the roots of g inside it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxforms._base.precision import epsilon
from jaxforms._march.events.sampling import Samples

PerInterval = Float[Array, "events *intervals"]
IntervalFlags = Bool[Array, "events *intervals"]

_STRAY = 0.5  # of its bend, by which g may leave its chord; a cubic does by at most 4/27
# A cubic is monotone if both its end slopes are 0 to 3 times that of its chord.
_MONOTONE_RATIO = 3
# Where g leaves zero like s^k, the slope at the far end is k times the chord's. No start is flatter
# than this, since even 16 points follow only powers up to about 16.
_HIGHEST_POWER = 21
# A window is too coarse for g if an interval bends by this many times all values in the window.
_COARSE_BEND = 4
# Two roots closer than a few times the square root of epsilon cannot be told from none.
_CLOSEST_ROOTS = 5
# Across a pole both slopes oppose the chord's, and one is at least as steep as that.
_POLE_RATIO = -0.5


class Intervals(NamedTuple):
    """Each event function on each interval of a window, or on one of them."""

    start: Float[Array, "*intervals"]
    width: Float[Array, "*intervals"]
    left: PerInterval  # g at the start
    right: PerInterval
    bend: PerInterval  # a bound on how far g strays from its chord, judged by the end slopes
    crosses: IntervalFlags  # the sign changes, in the direction that the event asks for
    is_doubtful: IntervalFlags  # it may hold roots that the signs at its ends do not show

    @property
    def slope(self) -> PerInterval:
        """Of the chord."""
        return (self.right - self.left) / self.width

    @property
    def root(self) -> PerInterval:
        """Where the chord crosses zero, as a fraction of the subdomain; infinite if it does not."""
        share = self.left / (self.left - self.right)
        return jnp.where(self.crosses, jnp.minimum(self.start + self.width * share, 1), jnp.inf)

    @property
    def root_error(self) -> PerInterval:
        """How far the true root may be from the chord's."""
        return jnp.where(self.crosses, _STRAY * self.bend / jnp.abs(self.slope), 0)


def examine(samples: Samples, directions: Int[np.ndarray, "events"]) -> Intervals:
    left, right = samples.g[:, :-1], samples.g[:, 1:]
    # The rise across the interval of the chord, and of the tangents at its two ends.
    rise = right - left
    left_rise, right_rise = (
        samples.widths * samples.slope[:, :-1],
        samples.widths * samples.slope[:, 1:],
    )
    bend = jnp.abs(left_rise - rise) + jnp.abs(right_rise - rise)
    # Reaching zero is a crossing, and leaving it is none, so each root is counted once.
    changes_sign = (left != 0) & (jnp.sign(left) * jnp.sign(right) <= 0)

    ratios = left_rise / rise, right_rise / rise
    is_monotone = _is_monotone(*ratios, leaves_zero=left == 0)
    stays_clear = ~changes_sign & (jnp.minimum(jnp.abs(left), jnp.abs(right)) > bend)
    # Where the window is far too coarse for g, an interval can pass those two tests by chance.
    is_coarse = bend.max(1, keepdims=True) > _COARSE_BEND * jnp.abs(samples.g).max(1, keepdims=True)
    rests_at_zero = (left == 0) & (right == 0)
    hides_nothing = ((is_monotone | stays_clear) & ~is_coarse) | rests_at_zero
    hides_nothing &= jnp.logical_not(samples.may_hide)
    # Where g becomes NaN, a root may come just before its domain ends.
    leaves_domain = ~jnp.isnan(left) & jnp.isnan(right)
    can_be_refined = samples.widths > _CLOSEST_ROOTS * epsilon() ** 0.5
    is_pole = (jnp.maximum(*ratios) < 0) & (jnp.minimum(*ratios) < _POLE_RATIO) & ~can_be_refined
    return Intervals(
        start=samples.s[:-1],
        width=samples.widths,
        left=left,
        right=right,
        bend=bend,
        crosses=changes_sign & ~is_pole & (directions[:, None] * left <= 0),
        is_doubtful=((~hides_nothing & jnp.isfinite(rise)) | leaves_domain) & can_be_refined,
    )


def _is_monotone(
    left_ratio: PerInterval, right_ratio: PerInterval, leaves_zero: IntervalFlags
) -> IntervalFlags:
    """From the slopes at the ends over that of the chord."""
    most_right = jnp.where(leaves_zero, _HIGHEST_POWER, _MONOTONE_RATIO)
    is_same_way = jnp.minimum(left_ratio, right_ratio) >= 0
    return is_same_way & (left_ratio <= _MONOTONE_RATIO) & (right_ratio <= most_right)
