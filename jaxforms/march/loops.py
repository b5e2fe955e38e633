"""The compiled march: `lax.scan` over a fixed partition, `lax.while_loop` over an adaptive one."""

from functools import partial

import jax.numpy as jnp
from jax import lax

from jaxforms import curve
from jaxforms.arrays import Array
from jaxforms.batching import largest, when
from jaxforms.march.job import Job, Room, Stops
from jaxforms.march.state import Book, State, empty_book, initial_state, restart
from jaxforms.march.step import advance, next_output
from jaxforms.record import Head, Record
from jaxforms.status import RUNNING, Status

Carry = tuple[State, Book]


def march(job: Job, stops: Stops, room: Room, state: State, fuel: Array) -> Carry:
    """Go on from `state` until the end, or until the fuel or a buffer runs out."""
    book, outputs = empty_book(job, room, fuel), None
    if job.plan.t_sorted is not None and not room.taped:
        elapsed = stops.direction * (job.plan.t_sorted - stops.origin)
        outputs = jnp.append(
            jnp.where(stops.direction > 0, jnp.maximum(elapsed, 0), jnp.maximum(elapsed, 0)[::-1]),
            jnp.inf,
        )
        book = book._replace(next_output=next_output(outputs, state.elapsed))
    if not job.system.restarts:
        # Outside the loop, which a call to LAPACK would keep from being one kernel.
        state = when(state.due & (state.status == RUNNING), partial(restart, job, stops), state)

    def run(carry: Carry, stop: Array | None) -> Carry:
        def proceed(carry: Carry) -> Array:
            state, book = carry
            running = state.status == RUNNING
            stalled = (book.fuel <= 0) | (book.kept >= room.rows) | (book.logged > room.crossings)
            busy = running if stop is None else running & (state.stop == stop)
            # Members pause together, so that the trainer's memory needs no masking.
            return largest(busy) & ~largest(running & stalled)

        return lax.while_loop(proceed, lambda carry: advance(job, stops, outputs, *carry), carry)

    if job.plan.adaptive:
        return run((state, book), None)
    # One pass for each subdomain; the inner loop repeats only for retries and events.
    passes = job.stop_count if outputs is not None else min(job.stop_count, room.rows)
    return lax.scan(
        lambda carry, _: (run(carry, carry[0].stop), None), (state, book), length=passes
    )[0]


def head_of(job: Job, state: State, book: Book) -> Head:
    system, method = job.system, job.plan.method
    return Head(
        system.t0, system.t1, state.elapsed, state.u_start, state.u[: system.size],
        state.status, book.kept, book.logged, *state.counts, state.corrected, *job.plan.tolerance,
        getattr(method, "all_epochs", 0),
    )  # fmt: skip


def march_at_once(job: Job, stops: Stops, room: Room) -> tuple[Head, Book]:
    """The whole march as one loop, in which a full buffer is a failure."""
    state, book = march(job, stops, room, initial_state(job), jnp.inf)
    spent = jnp.where(book.logged > room.crossings, Status.MAX_EVENTS, Status.MAX_SUBDOMAINS)
    status = jnp.where(state.status == RUNNING, spent, state.status)
    return head_of(job, state._replace(status=status), book), book


def record_of(job: Job, head: Head, rows: Array, log: Array | None) -> Record:
    """With `t_eval`, the rows give way to the values at those times."""
    description, t_eval = job.description, job.plan.t_eval
    if t_eval is None:
        return Record(description.head.pack(head), rows, log, None)
    return Record(
        description.head.pack(head),
        None,
        log,
        curve.evaluate(description, head, rows, t_eval.ravel()),
    )
