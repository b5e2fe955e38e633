"""The buffer of the crossings that have been found."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.types import Integer
from jaxforms._inputs.packing import Packing
from jaxforms._march.events.sampling import Sampler
from jaxforms._problem.system import EventFlags, PerEvent
from jaxforms._record.record import Crossing


class Log(NamedTuple):
    entries: Float[Array, "crossings packed"]
    count: Integer


def write(
    sampler: Sampler, packing: Packing, row: Integer, log: Log, roots: PerEvent, fired: EventFlags
) -> Log:
    """Add the `roots` that `fired`.

    Every event is written to the next free slot, but the count only moves past one that fired.
    """
    sub, s = sampler.task.sub, jnp.where(fired, roots, 0)
    u, _ = sampler.curve(s)
    entries, count = log
    for k in range(len(roots)):
        crossing = Crossing(
            elapsed=sub.start + s[k] * sub.length, event=k, row=row, u=u[k, : sampler.system.size]
        )
        entries = lax.dynamic_update_index_in_dim(entries, packing.pack(crossing), count, 0)
        count += fired[k]
    return Log(entries=entries, count=count)
