"""The buffers that a compiled march fills."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.capacity import Capacity
from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.events.log import Log
from jaxforms._march.job import Job
from jaxforms._march.stops import Stops
from jaxforms._march.tape import Tape
from jaxforms._program.members import when
from jaxforms._record.record import Row

_FEW_OUTPUTS = 200  # up to here, comparing with all of them is quicker than bisection

# The output times in elapsed time, sorted, and then infinity.
Outputs = Float[Array, "times+1"]


class Buffers(NamedTuple):
    """Every trial is written to the next free slot, and only an accepted one keeps it."""

    rows: Float[Array, "rows packed"]
    tape: Float[Array, "rows packed"] | None  # only if the march is being differentiated
    kept: Integer
    earlier: Integer  # rows kept on earlier pages
    log: Log | None  # None without events
    next_output: Scalar  # in elapsed time
    fuel: Scalar  # the work that may still be done before the march pauses

    @property
    def crossings(self) -> Integer | int:
        return 0 if self.log is None else self.log.count

    @property
    def log_entries(self) -> Float[Array, "crossings packed"] | None:
        return None if self.log is None else self.log.entries

    @property
    def has_no_free_row(self) -> Flag:
        return self.kept >= len(self.rows) - 1

    def exceed(self, capacity: Capacity) -> Flag:
        return (self.earlier + self.kept >= capacity.rows) | (self.crossings > capacity.crossings)


def empty_buffers(job: Job, capacity: Capacity, rows: int, fuel: Scalar | float) -> Buffers:
    """With room for so many `rows`, and a spare slot in each buffer."""
    description, log = job.description, None
    if job.system.signature.events:
        slots = capacity.crossings + capacity.spare_crossings + 1
        log = Log(entries=jnp.zeros((slots, description.crossing.size)), count=jnp.int32(0))
    return Buffers(
        rows=jnp.zeros((rows + 1, description.row.size)),
        tape=jnp.zeros((rows + 1, job.tape.size)) if capacity.taped else None,
        kept=jnp.int32(0),
        earlier=jnp.int32(0),
        log=log,
        next_output=jnp.zeros(()),
        fuel=jnp.asarray(fuel, real_dtype()),
    )


def write_row(
    job: Job, outputs: Outputs | None, buffers: Buffers, row: Row, tape: Tape, accepted: Flag
) -> Buffers:
    """Keep the row if it is accepted and, where there are `outputs`, holds one of them."""

    def written(buffer: Array, entry: Array) -> Array:
        return lax.dynamic_update_index_in_dim(buffer, entry, buffers.kept, 0)

    keeps, upcoming = accepted, buffers.next_output
    if outputs is not None:
        keeps &= upcoming < tape.end
        upcoming = when(keeps, lambda _: next_output(outputs, tape.end), upcoming)
    return buffers._replace(
        rows=written(buffers.rows, job.description.row.pack(row)),
        tape=None if buffers.tape is None else written(buffers.tape, job.tape.pack(tape)),
        kept=buffers.kept + keeps,
        next_output=upcoming,
    )


def find_outputs(t_sorted: Float[Array, "times"], stops: Stops) -> Outputs:
    elapsed = jnp.maximum(stops.direction * (t_sorted - stops.origin), 0)
    return jnp.append(jnp.where(stops.direction > 0, elapsed, elapsed[::-1]), jnp.inf)


def next_output(outputs: Outputs, elapsed: Scalar) -> Scalar:
    """The first of the `outputs` that is not before `elapsed`."""
    method = "compare_all" if len(outputs) < _FEW_OUTPUTS else "scan"
    return outputs[jnp.searchsorted(outputs, elapsed, method=method)]
