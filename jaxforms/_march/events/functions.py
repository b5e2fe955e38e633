"""The user's event functions, as the search reads them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxforms._base.precision import epsilon
from jaxforms._base.types import Scalar, Vector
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
    sub, pulses = task.sub, system.functions.event_pulses
    noise, at_start = noise_of_events(system, sub.t0, sub.u0, error), system.events(sub.t0, sub.u0)
    offset = jnp.where(watch.on_surface, at_start, 0)

    def with_slopes(t: Scalar, u: Vector, du: Vector) -> Raw:
        def along(function: Callable[[Scalar, Vector], Array]) -> tuple[Array, Array]:
            return jax.jvp(function, (t, u), (sub.h, sub.h * du))

        g, slope = along(system.events)
        raw = Raw(g=noise.snapped(g - offset), slope=slope)
        if pulses is None:
            return raw
        return raw._replace(pulses=along(lambda t, u: pulses(t, u[: system.size], system.args)))

    def read(s: Fractions) -> Raw:
        u, du = curve(s)
        if system.explicit:
            # The form's slope has an error, which would give a start at rest a false direction.
            du = jnp.where((task.fresh & (s == 0))[:, None], task.du0, du)
        return jax.vmap(with_slopes)(sub.t0 + s * sub.h, u, du)

    # A function that was left at zero may since have been moved by a reset.
    is_read_anew = task.fresh & (watch.value == 0)
    return Sampler(
        read=read,
        noise=noise,
        first_value=jnp.where(is_read_anew, noise.snapped(at_start - offset), watch.value),
        directions=system.event_directions,
        cutting=system.cutting_events,
        at_reset=task.fresh & watch.on_surface,
    )
