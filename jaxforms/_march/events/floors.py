"""Which events are floors, from which a reset turns the solution back."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.types import Scalar, Vector
from jaxforms._problem.system import EventFlags, PerEvent, System

_PROBE_SEED = 8


def may_be_floors(system: System) -> np.ndarray:
    return system.resetting_events & ~system.terminal_events & (system.event_directions != 0)


def are_floors(system: System, t: Scalar, u: Vector, du: Vector, direction: Scalar) -> EventFlags:
    """Which resets turn a nearby state back from where it is heading, as a bounce does.

    A zero at the start is no crossing, but a body that starts on its floor must not sink.
    """
    nudge = epsilon() ** 0.5 * generic_numbers(u.shape, _PROBE_SEED) * jnp.where(u == 0, 1, u)
    jumps = jnp.zeros(len(system.jump_times), bool)

    def onward(u: Vector) -> tuple[PerEvent, PerEvent]:
        """g, and its rate in the direction that fires it."""
        slope = direction * _slope_at(system, t, u, du)
        g, rate = jax.jvp(system.events, (t, u), (direction, slope))
        return g, system.event_directions * rate

    def turns_back(u: Vector, fired: EventFlags) -> EventFlags:
        (g, rate), (g_after, rate_after) = (
            onward(u),
            onward(system.after_resets(t, u, fired, jumps)),
        )
        return fired & (rate > 0) & (rate_after <= 0) & (jnp.abs(g_after) <= 2 * jnp.abs(g))

    each = np.eye(len(system.signature.events), dtype=bool)
    probes = jnp.stack([u + nudge, u - nudge])
    return jax.vmap(lambda u: jax.vmap(partial(turns_back, u))(each))(probes).any((0, 1))


def _slope_at(system: System, t: Scalar, u: Vector, near: Vector) -> Vector:
    """For an implicit problem this is one Newton step from a slope that is `near`."""
    if system.explicit:
        return system.f(t, u)
    M, _ = system.jacobians(t, u, near)
    return near - jnp.linalg.lstsq(M, system.G(t, u, near))[0]
