"""Where a well-fitted subdomain ends: a surface or an event may cut it, and invariants move it."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxforms._base.capacity import SUBDOMAIN_CROSSINGS
from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Scalar, Vector
from jaxforms._march.attempt import Attempt
from jaxforms._march.buffers import Buffers
from jaxforms._march.events.firing import Events, find_events
from jaxforms._march.events.log import Logger
from jaxforms._march.events.watch import Watch
from jaxforms._march.invariants import Invariants, project
from jaxforms._march.job import Job
from jaxforms._march.state import State
from jaxforms._march.surfaces.exit import find_exit
from jaxforms._march.surfaces.stance import Exit, no_exit
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.system import EventFlags
from jaxforms._trainers.base import Trial


class Ending(NamedTuple):
    elapsed: Scalar
    u: Vector  # before any reset
    du: Vector
    arrived: Flag  # at the next stop
    status: Integer  # RUNNING, unless the events or the invariants have failed
    invariants: Invariants
    cause: Integer | int = NO_EVENT  # as in `Decisions`
    is_instant: Flag | bool = False  # likewise
    windows: Integer | int = 0  # that the searches took
    events: Events | None = None  # None without events
    exit: Exit | None = None  # None without surfaces

    @property
    def fired(self) -> EventFlags:
        return jnp.zeros(0, bool) if self.events is None else self.events.acting


def find_ending(
    job: Job, state: State, buffers: Buffers, attempt: Attempt, trial: Trial, is_good: Flag
) -> Ending:
    """The result only means something if the trial `is_good`."""
    u, du = select(attempt.is_empty, (state.u, state.du), (trial.piece.u_end, trial.piece.du_end))
    ending = Ending(
        elapsed=attempt.end,
        u=u,
        du=du,
        arrived=attempt.aimed,
        status=jnp.int32(RUNNING),
        invariants=state.invariants,
    )
    if state.watch is not None or state.stance is not None:
        ending = _searched(job, state, buffers, attempt, trial, is_good, ending)
    if job.system.functions.invariants is not None and not job.plan.method.traits.trains_invariants:
        ending = _on_invariants(job, attempt, trial, ending)
    return ending


def _searched(
    job: Job,
    state: State,
    buffers: Buffers,
    attempt: Attempt,
    trial: Trial,
    is_good: Flag,
    whole: Ending,
) -> Ending:
    """The modes hold up to the first exit, and the events are searched up to there."""
    task, sub = attempt.task, attempt.task.sub
    curve = job.plan.method.traits.ansatz.curve(trial.piece.data, sub.t0, sub.h, sub.u0)
    is_searched = is_good & ~attempt.is_empty & jnp.logical_not(attempt.is_owed)
    ending, s, is_cut = whole, jnp.ones_like(whole.elapsed), jnp.bool(False)
    if state.stance is not None:
        exit, s, is_instant, windows = find_exit(
            job.system, state.stance, task, trial.piece, curve, is_searched
        )
        is_cut, guard = exit.occurred, len(job.system.signature.events) + exit.guard
        cause = jnp.where(exit.occurred & ~is_instant, guard, NO_EVENT)
        ending = ending._replace(cause=cause, is_instant=is_instant, windows=windows, exit=exit)
    if state.watch is not None:
        most = jnp.where(is_searched, _most_crossings(job, state.watch), 0)
        logger = _logger(job, buffers, is_good)
        events = find_events(job.system, state.watch, logger, task, trial.piece, curve, s, most)
        comes_first = attempt.is_owed | (is_searched & (events.is_cut | (events.s < s)))
        s, is_cut = (
            jnp.where(comes_first, events.s, s),
            jnp.where(comes_first, events.is_cut, is_cut),
        )
        is_instant = attempt.is_owed & (attempt.is_empty | (events.cause == NO_EVENT))
        ending = ending._replace(
            status=events.status,
            cause=jnp.where(
                is_instant, NO_EVENT, jnp.where(comes_first, events.cause, ending.cause)
            ),
            is_instant=jnp.where(comes_first, is_instant, ending.is_instant),
            windows=ending.windows + events.windows,
            events=events,
            exit=ending.exit and select(comes_first, no_exit(), ending.exit),
        )

    ends_early = is_cut | (s < 1)
    elapsed = jnp.minimum(sub.start + s * sub.length, whole.elapsed)
    (u,), (du,) = curve(s[None])
    u, du = select(s == 0, (state.u, state.du), (u, du))
    elapsed, u, du = select(ends_early, (elapsed, u, du), (whole.elapsed, whole.u, whole.du))
    return ending._replace(elapsed=elapsed, u=u, du=du, arrived=whole.arrived & ~ends_early)


def _logger(job: Job, buffers: Buffers, is_good: Flag) -> Logger:
    assert buffers.log is not None
    row = 0 if buffers.tape is None else buffers.earlier + buffers.kept
    return Logger(log=buffers.log, packing=job.description.crossing, row=row, is_open=is_good)


def _most_crossings(job: Job, watch: Watch) -> Integer:
    """One past the budget is looked for, to tell whether the budget is too small."""
    assert job.max_events is not None
    return jnp.minimum(job.max_events - watch.crossings, SUBDOMAIN_CROSSINGS - 1) + 1


def _on_invariants(job: Job, attempt: Attempt, trial: Trial, ending: Ending) -> Ending:
    task = attempt.task
    size = jnp.where(attempt.is_empty, jnp.abs(task.sub.u0), trial.piece.size)
    scale = task.tolerance.scale(size, size, size, task.peak)
    if not job.plan.checked:  # the drift is then compared with the error that was really made
        scale *= jnp.fmax(trial.verdict.error, 1)
    u, invariants = project(job.system, ending.u, ending.invariants, scale)
    status = jnp.where(invariants.are_false, Status.FALSE_INVARIANT, ending.status)
    return ending._replace(u=u, invariants=invariants, status=status.astype(jnp.int32))
