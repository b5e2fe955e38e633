"""The state of a march, and how it starts afresh after a break."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon, real_dtype
from jaxforms._base.status import RUNNING, Status
from jaxforms._base.types import Tree
from jaxforms.march.consistency import make_consistent
from jaxforms.march.controller import Control, first_length
from jaxforms.march.crossings import Watch
from jaxforms.march.job import Job, Room, Stops
from jaxforms.packing import Packing
from jaxforms.tolerance import Tolerance

PAGE_FLOATS = 2**13


class Counts(NamedTuple):
    subdomains: Array
    rejected: Array
    iterations: Array
    jacobians: Array
    cost: Array


class State(NamedTuple):
    """All that a march needs to go on, so that it can pause between compiled chunks."""

    status: Array
    elapsed: Array
    u: Array
    du: Array
    stop: Array  # the next one
    due: Array  # `restart` must run first
    fresh: Array  # no subdomain was accepted since it ran
    corrected: Array
    u_start: Array
    peak: Array
    invariants: Array
    drift: Array  # from them, in tolerances
    control: Control
    memory: Tree  # the trainer's
    watch: Watch
    last_reset: Array  # elapsed
    crowded: Array  # resets in a row that time can hardly tell apart
    counts: Counts


class Tape(NamedTuple):
    """What differentiation needs of a subdomain, beside its row."""

    end: Array  # elapsed
    u_next: Array
    du0: Array
    stop: Array
    aimed: Array  # it was meant to end on that stop
    arrived: Array
    fresh: Array
    stiff: Array
    rate: Array
    lead: Array
    fired: Array


class Book(NamedTuple):
    """The buffers of one chunk. Each has a spare last slot that trials scribble on."""

    rows: Array
    tape: Array | None
    kept: Array
    earlier: Array  # rows kept on earlier pages
    log: Array | None
    logged: Array
    next_output: Array  # elapsed
    fuel: Array


def tape_packing(job: Job) -> Packing:
    n, events = job.system.size, len(job.system.signature.events)
    shapes = {"u_next": (n,), "du0": (0 if job.system.explicit else n,), "fired": (events,)}
    return Packing.of(
        Tape(*(np.zeros(shapes.get(name, ()), real_dtype()) for name in Tape._fields))
    )


def tolerance_of(job: Job) -> Tolerance:
    """The tolerance, repeated for each probe."""
    rtol, atol = job.plan.tolerance
    return Tolerance(rtol, jnp.tile(atol, job.system.copies))


def initial_state(job: Job) -> State:
    system = job.system
    padding = (0, (system.copies - 1) * system.size)
    u = jnp.pad(system.u0, padding)
    du = jnp.zeros_like(u) if system.du0 is None else jnp.pad(system.du0, padding)
    events = len(system.signature.events)
    zero, none, yes = jnp.zeros((), u.dtype), jnp.int32(0), jnp.bool(True)
    return State(
        status=jnp.where(job.is_valid(), RUNNING, Status.INVALID_INPUT).astype(jnp.int32),
        elapsed=zero, u=u, du=du, stop=none, due=yes, fresh=yes, corrected=~yes,
        u_start=u[: system.size],
        peak=jnp.zeros_like(u),
        invariants=jnp.zeros_like(jax.eval_shape(system.invariants, u)),
        drift=zero,
        control=Control(zero + jnp.inf, zero, zero, none),
        memory=job.plan.method.init(system),
        watch=Watch(jnp.zeros(events), jnp.zeros(events, bool), jnp.zeros(events)),
        last_reset=zero, crowded=none, counts=Counts(none, none, zero, none, zero),
    )  # fmt: skip


def empty_book(job: Job, room: Room, fuel: Array) -> Book:
    description, events = job.description, len(job.system.signature.events)
    return Book(
        rows=jnp.zeros((room.rows + 1, description.row.size)),
        tape=jnp.zeros((room.rows + 1, tape_packing(job).size)) if room.taped else None,
        kept=jnp.int32(0),
        earlier=jnp.int32(0),
        log=jnp.zeros((room.crossings + events + 1, description.crossing.size)) if events else None,
        logged=jnp.int32(0),
        next_output=jnp.zeros(()),
        fuel=jnp.asarray(fuel, real_dtype()),
    )


def page_size(job: Job, room: Room) -> int | None:
    """The rows on which a traced loop works at a time; None if all of them.

    XLA:CPU does not compile a loop as one kernel if its buffers come to a megabyte, which makes
    it several times slower.
    """
    width = job.description.row.size
    return max(16, PAGE_FLOATS // width) if room.rows * width > 4 * PAGE_FLOATS else None


def whole_book(job: Job, room: Room) -> Book:
    """The buffers of a traced march, with a margin for its last page."""
    return empty_book(job, room._replace(rows=room.rows + (page_size(job, room) or 0)), jnp.inf)


def restart(job: Job, stops: Stops, state: State) -> State:
    """Find the slope, a consistent state and a first length, at the start or after a break."""
    system, u = job.system, state.u
    tolerance, n = tolerance_of(job), system.size
    t = stops.clock(state.stop).inside(state.elapsed)
    if job.kicked:
        # A moved start, break or event disturbs the sensitivity in a direction not known here.
        size = jnp.tile(jnp.abs(u[:n]), system.copies) + jnp.abs(u)
        kick = generic_numbers(u.shape, 4) * (np.arange(len(u)) >= n)
        u += kick * jnp.where(
            size > 0, jnp.tile(jnp.maximum(jnp.abs(u[:n]), state.peak[:n]), system.copies), 1
        )
    if system.explicit:
        du = -system.G(t, u, jnp.zeros_like(u))
        status = jnp.where(jnp.isfinite(du + u).all(), RUNNING, Status.NON_FINITE).astype(jnp.int32)
    else:
        u, du, status = make_consistent(system, t, u, state.du, stops.span)
    moved = jnp.abs(u - state.u) > tolerance.atol + jnp.maximum(
        tolerance.rtol * jnp.abs(u), epsilon() * jnp.abs(u[:n]).max()
    )
    length = first_length(u, du, tolerance, stops.span, state.elapsed, state.control.length)
    is_first = (state.elapsed == 0) & (state.stop == 0)
    return state._replace(
        status=status,
        u=u,
        du=du,
        due=jnp.bool(False),
        fresh=jnp.bool(True),
        corrected=jnp.where(is_first, moved[:n].any(), state.corrected),
        u_start=jnp.where(is_first, u[:n], state.u_start),
        peak=jnp.maximum(state.peak, jnp.abs(u)),
        invariants=system.invariants(u),
        control=Control(length, jnp.zeros_like(length), jnp.zeros_like(length), jnp.int32(0)),
    )
