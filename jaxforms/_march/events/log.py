"""The buffer of the crossings that have been found."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.types import Flag, Integer
from jaxforms._inputs.packing import Packing
from jaxforms._problem.subdomain import Subdomain
from jaxforms._problem.system import EventFlags, PerEvent
from jaxforms._record.record import Crossing
from jaxforms.forms._ansatz import Curve


class Log(NamedTuple):
    entries: Float[Array, "crossings packed"]
    count: Integer


class Logger(NamedTuple):
    """Where the crossings of one subdomain go."""

    log: Log
    packing: Packing  # of a `Crossing`
    row: Integer  # of the subdomain
    is_open: Flag  # it has been accepted so far


def write(
    packing: Packing,
    row: Integer,
    sub: Subdomain,
    curve: Curve,
    log: Log,
    roots: PerEvent,
    fired: EventFlags,
) -> Log:
    """Add the `roots` that `fired`.

    Every event is written to the next free slot, but the count only moves past one that fired.
    """
    s, states = jnp.where(fired, roots, 0), len(packing.zeros().u)
    u, _ = curve(s)
    entries, count = log
    for k in range(len(roots)):
        crossing = Crossing(
            elapsed=sub.start + s[k] * sub.length, event=k, row=row, u=u[k, :states]
        )
        entries = lax.dynamic_update_index_in_dim(entries, packing.pack(crossing), count, 0)
        count += fired[k]
    return Log(entries=entries, count=count)
