"""The compiled march: `lax.scan` over a fixed partition, `lax.while_loop` over an adaptive one."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.capacity import Capacity
from jaxforms._base.status import Status
from jaxforms._base.types import Flag, Integer
from jaxforms._march.buffers import Buffers, empty_buffers, find_outputs, next_output
from jaxforms._march.job import Job
from jaxforms._march.state import State, initial_state
from jaxforms._march.step import advance, restarted
from jaxforms._march.stops import Stops
from jaxforms._program.members import largest
from jaxforms._record import dense
from jaxforms._record.record import Outcome, Record

Carry = tuple[State, Buffers]


def march(job: Job, stops: Stops, capacity: Capacity, state: State, buffers: Buffers) -> Carry:
    """Go on from `state` until the end, or until the fuel or one of the `buffers` runs out."""
    outputs = None
    if job.plan.t_sorted is not None and not capacity.taped:
        outputs = find_outputs(job.plan.t_sorted, stops)
        buffers = buffers._replace(next_output=next_output(outputs, state.elapsed))
    if not job.system.restarts:
        state = restarted(job, stops, state)

    def run(carry: Carry, until: Integer | None) -> Carry:
        """Advance to the end, or just past the stop `until`."""

        def proceed(carry: Carry) -> Flag:
            state, buffers = carry
            is_busy = (
                state.is_running if until is None else state.is_running & (state.stop == until)
            )
            must_pause = (buffers.fuel <= 0) | buffers.has_no_free_row | buffers.exceed(capacity)
            # Members pause together, so that the trainer's memory needs no masking.
            return largest(is_busy) & ~largest(state.is_running & must_pause)

        def flows_on(carry: Carry) -> Flag:
            return proceed(carry) & ~largest(carry[0].must_restart & carry[0].is_running)

        def one_trial(carry: Carry) -> Carry:
            return advance(job, stops, outputs, *carry)

        # Restarts stay outside the loop of trials, which they would keep from being one kernel.
        def one_stretch(carry: Carry) -> Carry:
            return lax.while_loop(flows_on, one_trial, (restarted(job, stops, carry[0]), carry[1]))

        return lax.while_loop(proceed, one_stretch if job.system.restarts else one_trial, carry)

    if job.plan.adaptive:
        return run((state, buffers), None)

    def one_subdomain(carry: Carry, _: None) -> tuple[Carry, None]:
        return run(carry, carry[0].stop), None  # which repeats only for retries and events

    passes = job.stop_count if outputs is not None else min(job.stop_count, len(buffers.rows) - 1)
    return lax.scan(one_subdomain, (state, buffers), length=passes)[0]


def whole_buffers(job: Job, capacity: Capacity) -> Buffers:
    """The buffers of `march_at_once`, with a margin for its last page."""
    return empty_buffers(job, capacity, capacity.rows + (capacity.page or 0), fuel=jnp.inf)


def march_at_once(job: Job, stops: Stops, capacity: Capacity) -> tuple[Outcome, Buffers]:
    """The whole march as one loop, in which a full buffer is a failure."""
    state, buffers = initial_state(job), whole_buffers(job, capacity)
    if capacity.page is None:
        state, buffers = march(job, stops, capacity, state, buffers)
    else:
        state, buffers = lax.while_loop(
            lambda carry: largest(carry[0].is_running & ~carry[1].exceed(capacity)),
            partial(_fill_page, job, stops, capacity),
            (state, buffers),
        )
    status = jnp.where(state.is_running, Status.MAX_SUBDOMAINS, state.status)
    return outcome_of(job, state._replace(status=status), buffers), buffers


def _fill_page(job: Job, stops: Stops, capacity: Capacity, carry: Carry) -> Carry:
    """March into small buffers of their own, and paste them into the large ones."""
    old, whole = carry
    assert capacity.page is not None
    page = empty_buffers(job, capacity, capacity.page - 1, fuel=jnp.inf)
    page = page._replace(log=whole.log, earlier=whole.kept)
    # A member that is full must not stall the others, so it waits as if it had finished.
    waits = whole.exceed(capacity)
    state = old._replace(status=jnp.where(waits, jnp.int32(Status.SUCCESS), old.status))
    state, page = march(job, stops, capacity, state, page)

    def paste(buffer: Array, part: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(buffer, part, whole.kept, 0)

    rows, tape = jax.tree.map(paste, (whole.rows, whole.tape), (page.rows, page.tape))
    whole = whole._replace(rows=rows, tape=tape, kept=whole.kept + page.kept, log=page.log)
    return state._replace(status=jnp.where(waits, old.status, state.status)), whole


def outcome_of(job: Job, state: State, buffers: Buffers) -> Outcome:
    system, plan = job.system, job.plan
    return Outcome(
        t0=system.t0,
        t1=system.t1,
        end=state.elapsed,
        u_start=state.beginning.u,
        u_end=state.u[: system.size],
        status=state.status,
        rows=buffers.kept,
        crossings=buffers.crossings,
        counts=state.counts,
        corrected=state.beginning.corrected,
        rtol=plan.tolerance.rtol,
        atol=plan.tolerance.atol,
        max_length=plan.max_length,
        epochs=plan.method.epochs,
    )


def record_of(job: Job, outcome: Outcome, rows: Array, crossings: Array | None) -> Record:
    """With `t_eval`, the rows give way to the values at those times."""
    description, t_eval = job.description, job.plan.t_eval
    return Record(
        outcome=description.outcome.pack(outcome),
        rows=rows if t_eval is None else None,
        crossings=crossings,
        u_eval=None
        if t_eval is None
        else dense.evaluate(description, outcome, rows, t_eval.ravel()),
    )
