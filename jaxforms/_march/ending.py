"""Where a well-fitted subdomain ends: an event may bring that forward, and invariants move it."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxforms._base.capacity import SUBDOMAIN_CROSSINGS
from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Scalar, Vector
from jaxforms._march.attempt import Attempt
from jaxforms._march.buffers import Buffers
from jaxforms._march.events import log
from jaxforms._march.events.sampling import Curve, Fractions, make_sampler
from jaxforms._march.events.search import Search, search
from jaxforms._march.invariants import Invariants, project
from jaxforms._march.job import Job
from jaxforms._march.state import State
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.system import EventFlags
from jaxforms._trainers.base import Task, Trial


class Ending(NamedTuple):
    elapsed: Scalar
    u: Vector  # before any reset
    du: Vector
    arrived: Flag  # at the next stop
    status: Integer  # RUNNING, unless the events or the invariants have failed
    invariants: Invariants
    search: Search | None = None  # None without events
    crossings: Integer | int = 0  # that it logged

    @property
    def cause(self) -> Integer | int:
        return NO_EVENT if self.search is None else self.search.cut.cause

    @property
    def fired(self) -> EventFlags:
        return jnp.zeros(0, bool) if self.search is None else self.search.cut.fired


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
    if job.system.signature.events:
        is_searched = is_good & ~attempt.is_empty
        ending = _cut_by_events(job, state, buffers, attempt.task, trial, is_searched, ending)
    if job.system.functions.invariants is not None and not job.plan.method.traits.trains_invariants:
        ending = _on_invariants(job, attempt, trial, ending)
    return ending


def _cut_by_events(
    job: Job,
    state: State,
    buffers: Buffers,
    task: Task,
    trial: Trial,
    is_searched: Flag,
    whole: Ending,
) -> Ending:
    assert state.watch is not None and buffers.log is not None and job.max_events is not None
    curve = _curve(job, task, trial)
    sampler = make_sampler(job.system, task, curve, state.watch)
    row = 0 if buffers.tape is None else buffers.earlier + buffers.kept
    write = partial(log.write, sampler, job.description.crossing, row)
    # One crossing past the budget is looked for, to tell whether the budget is too small.
    most = jnp.minimum(job.max_events - state.watch.crossings, SUBDOMAIN_CROSSINGS - 1) + 1
    found = search(sampler, state.watch, write, buffers.log, jnp.where(is_searched, most, 0))

    s = found.reached
    ends_early = is_searched & ((s < 1) | found.cut.occurred)
    u, du = curve(s[None])
    elapsed = jnp.minimum(task.sub.start + s * task.sub.length, whole.elapsed)
    # What lies before a NaN is kept. The next subdomain starts at the NaN, and fails.
    is_postponed = (found.status == Status.NON_FINITE) & (s > 0)
    return whole._replace(
        elapsed=jnp.where(ends_early, elapsed, whole.elapsed),
        u=jnp.where(ends_early, u[0], whole.u),
        du=jnp.where(ends_early, du[0], whole.du),
        arrived=whole.arrived & ~ends_early,
        status=jnp.where(is_postponed, RUNNING, found.status),
        search=found,
        crossings=found.log.count - buffers.log.count,
    )


def _curve(job: Job, task: Task, trial: Trial) -> Curve:
    ansatz, sub = job.plan.method.traits.ansatz, task.sub

    def curve(s: Fractions) -> tuple[Array, Array]:
        return ansatz.evaluate(trial.piece.data[None], sub.t0, sub.h[None], sub.u0[None], s)

    return curve


def _on_invariants(job: Job, attempt: Attempt, trial: Trial, ending: Ending) -> Ending:
    task = attempt.task
    size = jnp.where(attempt.is_empty, jnp.abs(task.sub.u0), trial.piece.size)
    scale = task.tolerance.scale(size, size, size, task.peak)
    if not job.plan.checked:  # the drift is then compared with the error that was really made
        scale *= jnp.fmax(trial.verdict.error, 1)
    u, invariants = project(job.system, ending.u, ending.invariants, scale)
    status = jnp.where(invariants.are_false, Status.FALSE_INVARIANT, ending.status)
    return ending._replace(u=u, invariants=invariants, status=status.astype(jnp.int32))
