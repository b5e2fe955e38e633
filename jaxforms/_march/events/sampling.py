"""The event functions along one subdomain, as functions g(s) of the fraction s of it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon, real_dtype
from jaxforms._base.types import Scalar, Vector
from jaxforms._march.events.watch import Watch
from jaxforms._problem.system import EventFlags, PerEvent, System
from jaxforms._trainers.base import Task

INTERVALS = 16  # in a window
_SPACING_SEED = 5
_ZERO_ULPS = 2  # of each term of g; a value within those counts as zero
# Within so many times that, g may have been just about to cross. The search places a root only to
# 50 epsilon, so it takes more than that.
_ARRIVAL_BANDS = 100

Fractions = Float[Array, "samples"]
AtSamples = Float[Array, "samples events"]
# u and u' of the fitted form at some fractions, each of shape (samples, states).
Curve = Callable[[Fractions], tuple[Array, Array]]


class Samples(NamedTuple):
    """The event functions at the ends of the intervals of one window."""

    s: Fractions
    g: AtSamples
    slope: AtSamples  # dg/ds, or 0 where that is not finite
    widths: Float[Array, "intervals 1"]  # free of the rounding in `s`


class Sampler(NamedTuple):
    """Reads g so that rounding fires nothing.

    A value within `zero_band` of zero is zero, or it would cross again and again. And after a
    reset that left g at its root, what the search left of it is taken off as an `offset`.
    """

    system: System
    task: Task
    curve: Curve
    zero_band: PerEvent
    offset: PerEvent
    first_value: PerEvent  # g at s = 0

    def window(self, start: Scalar, width: Scalar, value: PerEvent) -> Samples:
        """The samples from `start`, where g is known to have this `value`."""
        sub, ends = self.task.sub, _interval_ends()
        s = start + width * ends
        u, du = self.curve(s)
        if self.system.explicit:
            # The form's slope has an error, which would give a start at rest a false direction.
            du = jnp.where((self.task.fresh & (s == 0))[:, None], self.task.du0, du)

        def with_slope(t: Scalar, u: Vector, du: Vector) -> tuple[PerEvent, PerEvent]:
            return jax.jvp(self.system.events, (t, u), (sub.h, sub.h * du))

        g, slope = jax.vmap(with_slope)(sub.t0 + s * sub.h, u, du)
        return Samples(
            s=s,
            g=jnp.concatenate([value[None], _snapped(g[1:] - self.offset, self.zero_band)]),
            slope=jnp.where(jnp.isfinite(slope), slope, 0),
            widths=width * np.diff(ends)[:, None],
        )


def make_sampler(system: System, task: Task, curve: Curve, watch: Watch) -> Sampler:
    t, u = task.sub.t0, task.sub.u0
    g_t, g_u = jax.tree.map(jnp.nan_to_num, jax.jacrev(system.events, (0, 1))(t, u))
    zero_band = _ZERO_ULPS * epsilon() * (jnp.abs(g_t * t) + jnp.abs(g_u * u).sum(1))
    at_start = system.events(t, u)
    offset = jnp.where(starts_on_surface(task, watch), at_start, 0)
    value = _snapped(at_start - offset, zero_band)
    # After a restart g is read anew, since a jump may have changed it. But a break within
    # rounding of a root must not make g forget the side from which it is arriving.
    was_near = jnp.abs(watch.value) <= _ARRIVAL_BANDS * zero_band
    is_arriving = (value == 0) & was_near & ~watch.on_surface
    return Sampler(
        system=system,
        task=task,
        curve=curve,
        zero_band=zero_band,
        offset=offset,
        first_value=jnp.where(task.fresh & ~is_arriving, value, watch.value),
    )


def starts_on_surface(task: Task, watch: Watch) -> EventFlags:
    """The events that fired at the start of this subdomain, and are still at zero."""
    return task.fresh & watch.on_surface


def _snapped(g: Array, zero_band: PerEvent) -> Array:
    return jnp.where(jnp.abs(g) <= zero_band, 0, g)


def _interval_ends() -> Float[np.ndarray, "samples"]:
    """From 0 to 1, and uneven, so that no period of g can look like a constant."""
    widths = np.abs(generic_numbers((INTERVALS,), _SPACING_SEED))
    ends = np.cumsum(np.append(0, widths), dtype=real_dtype())
    return ends / ends[-1]
