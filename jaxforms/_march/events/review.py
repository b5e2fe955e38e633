"""The events at a restart: which of them must act before the solution flows again.

Resets that coincide act one after the other, each at its own root, so that each keeps its own
derivative. After them come the events whose sign a jump or a reset has changed.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.trees import select
from jaxforms._base.types import Scalar, Vector
from jaxforms._march.events.floors import are_floors, may_be_floors
from jaxforms._march.events.functions import noise_of_events
from jaxforms._march.events.watch import Debt, Watch, no_debt
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.system import System
from jaxforms._program.members import when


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
        (is_zero | watch.on_surface) & (side == 0) & (watch.heading == 0) & may_be_floors(system)
    )
    if may_be_floors(system).any():
        find = lambda lies_on: lies_on & are_floors(system, t, u, du, direction)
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
        heading=jnp.where(jumped, -side, jnp.where(lies_on, asked, watch.heading)),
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
