"""The user's event functions, as the search reads them."""

import jax
import jax.numpy as jnp

from jaxforms._base.precision import epsilon
from jaxforms._base.types import Scalar, Vector
from jaxforms._march.bumps import may_hide_pulse
from jaxforms._march.events.sampling import Fractions, Noise, Raw, Sampler
from jaxforms._march.events.watch import Watch
from jaxforms._problem.system import System
from jaxforms._trainers.base import Task
from jaxforms.forms._ansatz import Curve

_ZERO_ULPS = 2  # of each term of g


def noise_of_events(system: System, t: Scalar, u: Vector, error: Vector) -> Noise:
    g_t, g_u = jax.tree.map(jnp.nan_to_num, jax.jacrev(system.events, (0, 1))(t, u))
    return Noise(
        rounding=_ZERO_ULPS * epsilon() * (jnp.abs(g_t * t) + jnp.abs(g_u * u).sum(1)),
        error=jnp.abs(g_u * jnp.nan_to_num(error, posinf=0)).sum(1),
    )


def event_sampler(system: System, task: Task, curve: Curve, error: Vector, watch: Watch) -> Sampler:
    """Where g starts on its root, what the search has left of it is taken off."""
    sub = task.sub
    noise, at_start = noise_of_events(system, sub.t0, sub.u0, error), system.events(sub.t0, sub.u0)
    offset = jnp.where(watch.on_surface, at_start, 0)

    def read(s: Fractions) -> Raw:
        u, du = (x.T for x in curve(s))
        if system.explicit:
            # The form's slope has an error, which would give a start at rest a false direction.
            du = jnp.where(task.fresh & (s == 0), task.du0[:, None], du)
        at, slopes = (sub.t0 + s * sub.h, u), (sub.h + 0 * s, sub.h * du)
        g, slope = jax.jvp(system.events, at, slopes)
        raw = Raw(g=noise.for_samples.snapped(g - offset[:, None]), slope=slope)
        if system.functions.event_insides is None:
            return raw
        (z, modes), (z_slope, _) = jax.jvp(system.event_insides, at, slopes)
        switches = jnp.any(jnp.abs(jnp.diff(modes)) > 0, 0)
        return raw._replace(may_hide=switches | may_hide_pulse(z, z_slope, jnp.diff(s)))

    # A function that was left at zero may since have been moved by a reset.
    is_read_anew = task.fresh & (watch.value == 0)
    return Sampler(
        read=read,
        noise=noise,
        first_value=jnp.where(is_read_anew, noise.snapped(at_start - offset), watch.value),
        directions=system.event_directions,
        cutting=system.cutting_events,
        at_reset=task.fresh & watch.on_surface,
        heading=watch.heading,
    )
