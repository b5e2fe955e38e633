"""Functions g(s) along one subdomain, of the fraction s of it, read so that noise fires nothing."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon, real_dtype, tiny
from jaxforms._base.types import Scalar
from jaxforms._problem.system import EventFlags, PerEvent
from jaxforms._program.kernels import stored
from jaxforms._program.members import when

INTERVALS = 15  # in a window, whose 16 samples fill vector registers
_SPACING_SEED = 5
_QUIET_BANDS, _QUIET_ERRORS = 4, 2  # a value within so many of both may have either sign
_ERROR_SLOPE = 200  # an error that is a polynomial of degree p can have 2 p^2 times its own slope

Fractions = Float[Array, "samples"]
AtSamples = Float[Array, "events samples"]


class Raw(NamedTuple):
    """The functions at some fractions with their slopes in s."""

    g: AtSamples
    slope: AtSamples
    may_hide: Bool[Array, "intervals"] | bool = False  # a switch or a smooth pulse of g


class Samples(NamedTuple):
    """The functions at the ends of the intervals of one window."""

    s: Fractions
    g: AtSamples
    slope: AtSamples  # dg/ds, or 0 where that is not finite
    widths: Float[Array, "intervals"]  # free of the rounding in `s`
    may_hide: Bool[Array, "intervals"] | bool


class Noise(NamedTuple):
    """How far from the truth each function may be."""

    rounding: PerEvent
    error: PerEvent  # from that of the solution

    @property
    def band(self) -> PerEvent:
        return _QUIET_BANDS * self.rounding + _QUIET_ERRORS * self.error + tiny()

    @property
    def for_samples(self) -> Noise:
        return Noise(rounding=self.rounding[:, None], error=self.error[:, None])

    def is_flat(self, slope: Array) -> Array:
        steepest = self.rounding / epsilon() ** 0.5 + _ERROR_SLOPE * self.error + tiny()
        return jnp.abs(slope) <= steepest

    def snapped(self, g: Array) -> Array:
        """Zero within rounding, where an event would otherwise cross again and again."""
        return jnp.where(jnp.abs(g) <= self.rounding, 0, g)


class Sampler(NamedTuple):
    """The functions whose zeros are searched: those of the events, or the guards of surfaces."""

    read: Callable[[Fractions], Raw]
    noise: Noise
    first_value: PerEvent  # g at s = 0; NaN to have it read
    directions: Int[np.ndarray, "events"]  # in which a crossing counts
    cutting: Bool[np.ndarray, "events"]  # whether it ends the subdomain
    at_reset: EventFlags  # it fired at s = 0, and is still at zero
    heading: PerEvent  # the sign towards which it was then crossing; else 0

    def window(self, start: Scalar, width: Scalar, value: PerEvent) -> Samples:
        """The samples from `start`, where g is known to have the sign of this `value`."""
        ends = _interval_ends()
        s, widths = start + width * ends, width * np.diff(ends)
        raw = self.read(s)
        g, slope = stored((raw.g, raw.slope))  # so that all readers see the same rounding
        slope, value = jnp.where(jnp.isfinite(slope), slope, 0), value[:, None]
        noise, is_first = self.noise.for_samples, ends == 0
        known = jnp.where(is_first & ~(jnp.isnan(value) | (value * g > 0)), value, g)

        # Where g creeps along within its noise, it keeps the sign that it last had for certain.
        is_quiet = (jnp.abs(g) <= noise.band) & noise.is_flat(slope)
        is_faint = is_quiet & jnp.concatenate([known[:, :1] != 0, is_quiet[:, :-1]], 1)
        quietened = lambda x: (
            jnp.where(is_faint, _last_sign(known, is_faint) * noise.band, known),
            jnp.where(is_faint, 0, slope),
        )
        g, slope = when(is_faint.any(), quietened, (known, slope))
        return Samples(
            s=s,
            g=g,
            slope=slope,
            widths=widths,
            may_hide=raw.may_hide,
        )


def _last_sign(g: AtSamples, is_faint: Bool[Array, "events samples"]) -> AtSamples:
    """The sign of the last sample so far that is the first, or is not faint."""
    place = np.arange(g.shape[1])
    counts = (~is_faint | (place == 0))[:, None, :] & (place <= place[:, None])
    return jnp.sign(jnp.take_along_axis(g, jnp.where(counts, place, 0).max(2), 1))


def _interval_ends() -> Float[np.ndarray, "samples"]:
    """From 0 to 1, and uneven, so that no period of g can look like a constant."""
    widths = np.abs(generic_numbers((INTERVALS,), _SPACING_SEED))
    ends = np.cumsum(np.pad(widths, (1, 0)), dtype=real_dtype())
    return ends / ends[-1]
