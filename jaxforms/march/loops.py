"""The compiled march: `lax.scan` over a fixed partition, `lax.while_loop` over an adaptive one."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms import curve
from jaxforms._base.status import RUNNING, Status
from jaxforms._program.members import largest, when
from jaxforms.march.job import Job, Room, Stops
from jaxforms.march.state import (
    Book,
    State,
    empty_book,
    initial_state,
    page_size,
    restart,
    whole_book,
)
from jaxforms.march.step import advance, next_output
from jaxforms.record import Head, Record

Carry = tuple[State, Book]


def march(job: Job, stops: Stops, room: Room, state: State, book: Book) -> Carry:
    """Go on from `state` until the end, or until the fuel or a buffer of `book` runs out."""
    outputs = None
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
            stalled = (book.fuel <= 0) | (book.kept >= len(book.rows) - 1) | _is_full(room, book)
            busy = running if stop is None else running & (state.stop == stop)
            # Members pause together, so that the trainer's memory needs no masking.
            return largest(busy) & ~largest(running & stalled)

        return lax.while_loop(proceed, lambda carry: advance(job, stops, outputs, *carry), carry)

    if job.plan.adaptive:
        return run((state, book), None)
    # One pass for each subdomain; the inner loop repeats only for retries and events.
    passes = job.stop_count if outputs is not None else min(job.stop_count, len(book.rows) - 1)
    return lax.scan(
        lambda carry, _: (run(carry, carry[0].stop), None), (state, book), length=passes
    )[0]


def _is_full(room: Room, book: Book) -> Array:
    return (book.earlier + book.kept >= room.rows) | (book.logged > room.crossings)


def head_of(job: Job, state: State, book: Book) -> Head:
    system, method = job.system, job.plan.method
    return Head(
        system.t0, system.t1, state.elapsed, state.u_start, state.u[: system.size],
        state.status, book.kept, book.logged, *state.counts, state.corrected, *job.plan.tolerance,
        getattr(method, "all_epochs", 0),
    )  # fmt: skip


def _write_page(job: Job, stops: Stops, room: Room, size: int, carry: Carry) -> Carry:
    state, book = carry
    page = empty_book(job, room._replace(rows=size - 1), jnp.inf)
    # A member that is full must not stall the others, so it waits as if it had finished.
    status, waits = state.status, _is_full(room, book)
    state = state._replace(status=jnp.where(waits, jnp.int32(Status.SUCCESS), status))
    page = page._replace(log=book.log, logged=book.logged, earlier=book.kept)
    state, page = march(job, stops, room, state, page)
    paste = lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, book.kept, 0)
    rows, tape = jax.tree.map(paste, (book.rows, book.tape), (page.rows, page.tape))
    book = book._replace(
        rows=rows, tape=tape, kept=book.kept + page.kept, log=page.log, logged=page.logged
    )
    return state._replace(status=jnp.where(waits, status, state.status)), book


def march_at_once(job: Job, stops: Stops, room: Room) -> tuple[Head, Book]:
    """The whole march as one loop, in which a full buffer is a failure."""
    state, book = initial_state(job), whole_book(job, room)
    page = page_size(job, room)
    if page is None:
        state, book = march(job, stops, room, state, book)
    else:
        proceed = lambda carry: largest((carry[0].status == RUNNING) & ~_is_full(room, carry[1]))
        turn = partial(_write_page, job, stops, room, page)
        state, book = lax.while_loop(proceed, turn, (state, book))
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
