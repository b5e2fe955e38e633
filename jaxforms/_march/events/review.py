"""The events at a restart: which of them must act before the solution flows again.

Resets that coincide act one after the other, each at its own root, so that each keeps its own
derivative. After them come the events whose sign a jump or a reset has changed.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.trees import select
from jaxforms._base.types import Scalar, Vector
from jaxforms._march.events.functions import noise_of_events
from jaxforms._march.events.watch import Debt, Watch, no_debt
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.system import EventFlags, PerEvent, System
from jaxforms._program.members import when

_PROBE_SEED = 8


def review(
    system: System, watch: Watch, t: Scalar, u: Vector, du: Vector, direction: Scalar, span: Scalar
) -> Watch:
    """The watch with its debt, for the consistent state `u` from which the march goes on."""
    system, u, du = system.without_directions, u[: system.size], du[: system.size]
    g, rate = jax.jvp(system.events, (t, u), (direction, direction * du))
    noise = noise_of_events(system, t, u, jnp.zeros_like(u))
    has_moved = jnp.abs(g - watch.raw) > noise.band
    is_zero, asked = noise.snapped(g) == 0, system.event_directions

    side = jnp.sign(watch.value)
    jumped = has_moved & (side != 0) & (side * noise.snapped(g) <= 0) & (asked * side <= 0)
    lies_on = (
        (is_zero | watch.on_surface) & (side == 0) & (watch.far_side == 0) & _may_be_floors(system)
    )
    if _may_be_floors(system).any():
        find = lambda lies_on: lies_on & _are_floors(system, t, u, du, direction)
        lies_on = when(lies_on.any(), find, lies_on)
    fired = jumped | (lies_on & (asked * rate > 0))
    reviewed = watch._replace(
        # An event's own reset is no crossing, so its sign is forgotten.
        value=jnp.where(
            fired & system.resetting_events,
            0,
            jnp.where(has_moved & (side != 0), noise.snapped(g), watch.value),
        ),
        raw=g,
        on_surface=watch.on_surface | (jumped & is_zero) | lies_on,
        far_side=jnp.where(jumped, -side, jnp.where(lies_on, asked, watch.far_side)),
        debt=no_debt(len(g))._replace(exists=fired.any(), fired=fired, is_new=jnp.bool(True)),
    )

    first = jnp.argmax(watch.postponed).astype(jnp.int32)
    has_own_root = ~has_moved & ~noise.is_flat(rate * span)
    owed = Debt(
        exists=jnp.bool(True),
        fired=watch.postponed & (np.arange(len(g)) == first),
        cause=jnp.where(watch.postponed[first] & has_own_root[first], first, NO_EVENT),
        is_new=jnp.bool(False),
    )
    return select(watch.postponed.any() | watch.is_ending, watch._replace(debt=owed), reviewed)


def _may_be_floors(system: System) -> np.ndarray:
    return system.resetting_events & ~system.terminal_events & (system.event_directions != 0)


def _are_floors(system: System, t: Scalar, u: Vector, du: Vector, direction: Scalar) -> EventFlags:
    """Which resets turn a nearby state back from the far side, as a bounce does.

    A zero at the start is no crossing, but a body that starts on its floor must not sink.
    """
    nudge = epsilon() ** 0.5 * generic_numbers(u.shape, _PROBE_SEED) * jnp.where(u == 0, 1, u)
    jumps = jnp.zeros(len(system.jump_times), bool)

    def onward(u: Vector) -> tuple[PerEvent, PerEvent]:
        """g, and its rate towards the far side."""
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
