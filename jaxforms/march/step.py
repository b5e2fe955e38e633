"""One trial: train a subdomain, judge it, and move on or shrink."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._base.precision import epsilon
from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._program.members import when
from jaxforms.march import controller, crossings
from jaxforms.march.invariants import project
from jaxforms.march.job import BREAKPOINT, END, JUMP, Job, Stops
from jaxforms.march.state import Book, Counts, State, Tape, restart, tape_packing, tolerance_of
from jaxforms.record import Row
from jaxforms.subdomain import Subdomain
from jaxforms.system import System
from jaxforms.trainers.base import Trial

# An invariant is false once its drifts, less an allowance on each subdomain, add up to so much.
DRIFT_ALLOWANCE, MOST_DRIFT = 0.5, 10  # tolerances
MOST_CROWDED = 3
FIXED_RETRIES = 3


class Ending(NamedTuple):
    """Where an accepted subdomain ends, which an event may bring forward."""

    elapsed: Array
    u: Array
    du: Array
    arrived: Array  # at the next stop
    status: Array
    found: crossings.Search | None


def advance(
    job: Job, stops: Stops, outputs: Array | None, state: State, book: Book
) -> tuple[State, Book]:
    """Try one subdomain. A finished member keeps its state, except the trainer's memory."""
    system, plan, method = job.system, job.plan, job.plan.method
    if system.restarts:
        state = when(
            state.due & (state.status == RUNNING), lambda old: restart(job, stops, old), state
        )
    running = state.status == RUNNING
    remaining = stops.elapsed[state.stop] - state.elapsed
    length, aimed = remaining, jnp.bool(True)
    if plan.adaptive:
        length, aimed = controller.fit_length(state.control.length, remaining, plan.max_length)
    end = jnp.where(aimed, stops.elapsed[state.stop], state.elapsed + length)
    length = jnp.where(running, end - state.elapsed, 0)
    sub = Subdomain(
        stops.clock(state.stop), state.elapsed, length, state.u, state.du, state.fresh,
        state.peak, state.invariants, stops.span,
    )  # fmt: skip
    memory, trial = method.train(system, sub, tolerance_of(job), state.memory, book.fuel)

    # Stops that coincide leave an empty subdomain. It is kept, since they may move apart.
    empty, judged = length == 0, running & trial.done
    precise = (trial.error <= 1) if plan.checked else True
    accepted = judged & ((trial.converged & precise) | (empty & aimed))
    u, du = select(empty, (state.u, state.du), (trial.u_end, trial.du_end))
    ending = Ending(end, u, du, aimed, jnp.int32(RUNNING), None)
    if system.signature.events:
        ending = _interrupt(job, sub, trial, state, book, accepted & ~empty, ending)
    if ending.found is not None:
        book = book._replace(
            log=ending.found.log, logged=ending.found.logged, fuel=book.fuel - ending.found.windows
        )
    if method.exact and system.functions.invariants is not None:
        ending, drift = _hold_invariants(job, sub, trial, ending, state.drift)
        state = state._replace(drift=jnp.where(accepted, drift, state.drift))
    failed = accepted & (ending.status != RUNNING)
    accepted &= ~failed

    control = controller.adapt(state.control, length, trial, accepted, method.error_order)
    stayed = state._replace(control=select(judged & ~(empty & aimed), control, state.control))
    status = jnp.where(failed, ending.status, _failure(job, stayed, trial))
    moved = _move(job, stops, stayed, ending, empty)
    is_late = (stops.span - end) > length * job.max_subdomains
    moved = moved._replace(
        status=jnp.where(trial.starved & is_late, Status.TOO_STIFF, moved.status)
    )
    stayed = stayed._replace(status=jnp.where(judged, status, state.status).astype(jnp.int32))
    counts = Counts(
        state.counts.subdomains + (accepted & ~empty),
        state.counts.rejected + (judged & ~accepted),
        state.counts.iterations + running * trial.iterations,
        state.counts.jacobians + (running & trial.stiff),
        state.counts.cost + jnp.where(accepted & ~empty, trial.cost, 0),
    )
    peak = jnp.where(judged & trial.converged, jnp.maximum(state.peak, trial.size), state.peak)
    new = select(accepted, moved, stayed)._replace(memory=memory, counts=counts, peak=peak)
    book = _write(job, outputs, book, sub, trial, state.stop, aimed, ending, moved.u, accepted)
    return new, book._replace(fuel=book.fuel - trial.work)


def _failure(job: Job, state: State, trial: Trial) -> Array:
    """The status after a rejected trial: still running if another one may succeed."""
    if job.plan.adaptive:
        hopeless = state.control.length < controller.shortest(state.elapsed)
        is_huge = jnp.abs(state.u).max() > np.sqrt(np.finfo(state.u.dtype).max)
        cause = jnp.where(trial.finite | is_huge, Status.BLOW_UP, Status.NON_FINITE)
        if not job.plan.method.exact:
            # Training has a floor that shorter subdomains do not lower.
            stalled = trial.finite & (state.control.failures >= 25)
            hopeless, cause = hopeless | stalled, jnp.where(stalled, Status.NOT_CONVERGED, cause)
    else:
        hopeless = ~trial.retry | (state.control.failures > FIXED_RETRIES)
        unconverged = jnp.where(trial.finite, Status.NOT_CONVERGED, Status.NON_FINITE)
        cause = jnp.where(trial.converged, Status.TOLERANCE_MISSED, unconverged)
    return jnp.where(hopeless, cause, RUNNING)


def _interrupt(
    job: Job, sub: Subdomain, trial: Trial, state: State, book: Book, active: Array, ending: Ending
) -> Ending:
    """Look for events, the first of which may cut the subdomain short."""

    def curve(s: Array) -> tuple[Array, Array]:
        return job.plan.method.ansatz.evaluate(
            trial.data[None], sub.t0, sub.h[None], sub.u0[None], s
        )

    found = crossings.search(
        job.system,
        sub,
        curve,
        state.watch,
        active,
        book.log,
        book.logged,
        book.earlier + book.kept,
        job.description.crossing,
    )
    is_cut = active & ((found.start < 1) | (found.lead >= 0))
    u, du = curve(found.start[None])
    status = jnp.where(
        found.chattering,
        Status.CHATTERING,
        jnp.where(found.finite | (found.start > 0), RUNNING, Status.NON_FINITE),
    )
    return Ending(
        elapsed=jnp.where(
            is_cut,
            jnp.minimum(sub.start + found.start * sub.length, ending.elapsed),
            ending.elapsed,
        ),
        u=jnp.where(is_cut, u[0], ending.u),
        du=jnp.where(is_cut, du[0], ending.du),
        arrived=ending.arrived & ~is_cut,
        status=status.astype(jnp.int32),
        found=found,
    )


def _hold_invariants(
    job: Job, sub: Subdomain, trial: Trial, ending: Ending, earlier: Array
) -> tuple[Ending, Array]:
    size = jnp.where(sub.length > 0, trial.size, jnp.abs(sub.u0))
    scale = tolerance_of(job).scale(size, size, size, sub.peak)
    if not job.plan.checked:
        scale *= jnp.fmax(trial.error, 1)
    u, drift = project(job.system, ending.u, sub.invariants, scale)
    drift = jnp.maximum(earlier + drift - DRIFT_ALLOWANCE, 0)
    status = jnp.where(drift <= MOST_DRIFT, ending.status, Status.FALSE_INVARIANT)
    return ending._replace(u=u, status=status.astype(jnp.int32)), drift


def after_resets(system: System, t: Array, u: Array, fired: Array, kind: Array) -> Array:
    """The state after the events that `fired`, or after the jump at a stop of this `kind`."""
    functions = system.functions
    u = system.reset(functions.event_resets, fired, t, u)
    return system.reset(
        functions.jump_resets, kind == JUMP + np.arange(len(functions.jump_resets)), t, u
    )


def _move(job: Job, stops: Stops, state: State, ending: Ending, empty: Array) -> State:
    """The state at the end of an accepted subdomain."""
    system, found = job.system, ending.found
    kind = jnp.where(ending.arrived, stops.kind[state.stop], -1)
    t = jnp.where(
        ending.arrived, stops.time[state.stop], stops.origin + stops.direction * ending.elapsed
    )
    u = after_resets(system, t, ending.u, None if found is None else found.fired, kind)
    status = jnp.where(kind == END, Status.SUCCESS, RUNNING)
    due = kind >= BREAKPOINT
    state = state._replace(fresh=state.fresh & empty)
    if found is not None:
        was_reset = found.lead >= 0
        before, after = system.events(t, ending.u), system.events(t, u)
        stays = jnp.abs(after) <= 2 * jnp.abs(before) + 1e3 * epsilon() * jnp.abs(found.slope)
        # After an empty subdomain all is as before, unless a jump moved the function.
        on_surface = jnp.where(empty, state.watch.on_surface, found.fired) & stays
        side = jnp.where(found.fired, jnp.sign(found.slope), found.barrier)
        gap = ending.elapsed - state.last_reset
        crowded = jnp.where(gap <= 250 * controller.shortest(ending.elapsed), state.crowded + 1, 0)
        # The next crossing is likely about as near as the last, and must not be stepped over.
        length = jnp.minimum(state.control.length, jnp.where(was_reset, 100 * gap, jnp.inf))
        state = state._replace(
            watch=crossings.Watch(
                found.value, on_surface, jnp.where(empty, state.watch.side, side)
            ),
            last_reset=jnp.where(was_reset, ending.elapsed, state.last_reset),
            crowded=jnp.where(was_reset, crowded, state.crowded),
            control=state.control._replace(length=length),
        )
        terminal = np.array([event.terminal for event in system.signature.events])
        status = jnp.where(state.crowded >= MOST_CROWDED, Status.CHATTERING, status)
        status = jnp.where((found.fired & terminal).any(), Status.TERMINATED, status)
        due |= was_reset
    spent = (
        (status == RUNNING)
        & (state.counts.subdomains + ~empty >= job.max_subdomains)
        & (ending.elapsed < stops.span)
    )
    status = jnp.where(spent, Status.MAX_SUBDOMAINS, status)
    if system.restarts:
        status = jnp.where(jnp.isfinite(u).all(), status, Status.NON_FINITE)
    return state._replace(
        status=status.astype(jnp.int32),
        elapsed=ending.elapsed,
        u=u,
        du=ending.du,
        stop=state.stop + (ending.arrived & (kind != END)),
        due=due,
    )


def _write(
    job: Job, outputs: Array | None, book: Book, sub: Subdomain, trial: Trial, stop: Array,
    aimed: Array, ending: Ending, u_next: Array, accepted: Array,
) -> Book:  # fmt: skip
    """Put the trial in the next free slot, and keep it there if it is accepted and needed."""
    n = job.system.size
    data = trial.data[:n] if job.plan.method.exact else trial.data
    data = jnp.where(jnp.isfinite(data), data, 0)
    row = Row(sub.start, sub.length, sub.u0[:n], data, trial.cost, trial.residual, trial.history)
    rows = lax.dynamic_update_index_in_dim(book.rows, job.description.row.pack(row), book.kept, 0)
    if book.tape is not None:
        found = ending.found
        entry = Tape(
            ending.elapsed, u_next[:n], sub.du0[: 0 if job.system.explicit else n], stop, aimed,
            ending.arrived, sub.fresh, trial.stiff, trial.rate,
            *((-1, jnp.zeros(0)) if found is None else (found.lead, found.fired)),
        )  # fmt: skip
        book = book._replace(
            tape=lax.dynamic_update_index_in_dim(
                book.tape, tape_packing(job).pack(entry), book.kept, 0
            )
        )
    if outputs is not None:
        accepted &= book.next_output < ending.elapsed
        book = book._replace(
            next_output=when(
                accepted, lambda _: next_output(outputs, ending.elapsed), book.next_output
            )
        )
    return book._replace(rows=rows, kept=book.kept + accepted)


def next_output(outputs: Array, elapsed: Array) -> Array:
    """The first of the sorted `outputs`, which end with infinity, that is not before `elapsed`."""
    return outputs[
        jnp.searchsorted(outputs, elapsed, method="compare_all" if len(outputs) < 200 else "scan")
    ]
