"""One trial: propose a subdomain, train it, judge it, and move on or shrink."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Scalar, Tree
from jaxforms._march import controller
from jaxforms._march.attempt import Attempt, propose
from jaxforms._march.buffers import Buffers, Outputs, write_row
from jaxforms._march.bumps import NARROWEST_TICKS, may_hide_pulse
from jaxforms._march.ending import Ending, find_ending
from jaxforms._march.events.log import Log
from jaxforms._march.handover import hand_over
from jaxforms._march.job import Job
from jaxforms._march.phases.phase import next_phase, within
from jaxforms._march.restart import restart_if_due
from jaxforms._march.retries import drained_if_stuck, loosened_if
from jaxforms._march.state import State
from jaxforms._march.stops import Stops
from jaxforms._march.tape import Decisions, Held, Tape
from jaxforms._program.members import when
from jaxforms._record.record import Counts, Row
from jaxforms._trainers.base import Task, Trial, Verdict

_PULSE_GROWTH = 0.4  # of a subdomain that may hide a pulse


def advance(
    job: Job, stops: Stops, outputs: Outputs | None, state: State, buffers: Buffers
) -> tuple[State, Buffers]:
    """Try one subdomain. A finished member keeps its state, except the trainer's memory.

    Compiled code cannot branch for one member alone. So both the state that stays and the one
    that moves on are worked out, and one of them is selected.
    """
    job, stops = _in_modes(job, stops, state)
    attempt = propose(job, stops, state)
    memory, trial = _train(job, stops, attempt.task, state.memory, buffers.fuel)
    result = _conclude(job, stops, state._replace(memory=memory), buffers, attempt, trial)
    buffers = buffers._replace(fuel=buffers.fuel - result.work, log=result.log)
    return result.state, write_row(job, outputs, buffers, result.row, result.tape, result.accepted)


class _Result(NamedTuple):
    state: State
    accepted: Flag
    row: Row
    tape: Tape
    log: Log | None
    work: Scalar  # the fuel that the trial and the searches have burnt


def restarted(job: Job, stops: Stops, state: State) -> State:
    """After any restart that is due, which begins the next phase if the last one is over."""
    if state.phase is not None:
        begin = partial(next_phase, job.system, stops)
        phase = when(state.phase.is_over & state.is_running, begin, state.phase)
        state = state._replace(phase=phase)
        job, stops = within(job, stops, phase, state.stop, state.elapsed)
    return restart_if_due(job, stops, state)


def _in_modes(job: Job, stops: Stops, state: State) -> tuple[Job, Stops]:
    """With the modes that the next subdomain holds."""
    if state.phase is not None:
        job, stops = within(job, stops, state.phase, state.stop, state.elapsed)
    if state.stance is not None:
        job = job.holding(sides=state.stance.sides)
    return job, stops


def _train(job: Job, stops: Stops, task: Task, memory: Tree, fuel: Scalar) -> tuple[Tree, Trial]:
    memory, trial = job.plan.method.train(job.system, task, memory, fuel)
    if job.system.switches.state_pulses is not None and job.plan.adaptive:
        trial = _unless_pulse_hides(job, stops, task, trial)
    return memory, trial


def _conclude(
    job: Job, stops: Stops, state: State, buffers: Buffers, attempt: Attempt, trial: Trial
) -> _Result:
    is_judged = state.is_running & trial.verdict.done
    is_good = is_judged & (_fits(job, trial.verdict) | attempt.is_joint)
    ending = find_ending(job, state, buffers, attempt, trial, is_good)
    accepted = is_good & (ending.status == RUNNING)

    stayed = _learn(state, attempt, trial, is_judged, accepted)
    moved = hand_over(job, stops, stayed, attempt, trial.verdict, ending)
    failure = jnp.where(is_good, ending.status, _after_rejection(job, stayed, trial.verdict))
    stayed = stayed._replace(status=jnp.where(is_judged, failure, state.status))
    if state.stance is not None:
        stayed = loosened_if(is_judged & ~trial.verdict.finite & ~is_good, state, stayed)
        stayed = drained_if_stuck(job.tolerance.rtol, state, stayed)
    return _Result(
        state=select(accepted, moved, stayed),
        accepted=accepted,
        row=_row(job, attempt, trial),
        tape=_tape(job, stops, state, attempt, trial, ending, moved),
        log=ending.events and ending.events.log,
        work=trial.diagnostics.work + ending.windows,
    )


def _unless_pulse_hides(job: Job, stops: Stops, task: Task, trial: Trial) -> Trial:
    """A trial is turned down if a smooth pulse on the state may lie between its points."""
    sub, piece, verdict = task.sub, trial.piece, trial.verdict

    t = sub.times(jnp.arange(2.0))
    u, du = jnp.stack([sub.u0, piece.u_end], 1), jnp.stack([task.du0, piece.du_end], 1)
    pulses = lambda t, u: job.system.state_pulses(t, u, du)
    z, slope = jax.jvp(pulses, (t, u), (sub.h + 0 * t, sub.h * du))
    (may_hide,) = may_hide_pulse(z, slope, widths=1.0)
    may_hide &= verdict.converged & (sub.length > NARROWEST_TICKS * stops.tick(sub.start))
    refused = verdict._replace(
        converged=jnp.bool(False), growth=jnp.full_like(sub.length, _PULSE_GROWTH)
    )
    return trial._replace(verdict=select(may_hide, refused, verdict))


def _fits(job: Job, verdict: Verdict) -> Flag:
    return verdict.converged & (verdict.error <= 1) if job.plan.checked else verdict.converged


def _learn(old: State, attempt: Attempt, trial: Trial, is_judged: Flag, accepted: Flag) -> State:
    """What changes with any trial, accepted or not: the next length, the peak and the counts."""
    piece, verdict, diagnostics = trial
    control = controller.adapt(old.control, attempt.task.sub.length, verdict, accepted, old.fresh)
    is_counted = accepted & ~attempt.is_empty
    counts = Counts(
        subdomains=old.counts.subdomains + is_counted,
        rejected=old.counts.rejected + (is_judged & ~accepted),
        iterations=old.counts.iterations + old.is_running * diagnostics.iterations,
        jacobians=old.counts.jacobians + (old.is_running & diagnostics.used_jacobian),
        cost=old.counts.cost + jnp.where(is_counted, diagnostics.cost, 0),
    )
    return old._replace(
        control=select(is_judged & ~attempt.is_joint, control, old.control),
        peak=jnp.where(is_judged & verdict.converged, jnp.maximum(old.peak, piece.size), old.peak),
        counts=counts,
    )


def _after_rejection(job: Job, state: State, verdict: Verdict) -> Integer:
    """The status after a rejected trial: still running if another one may succeed."""
    traits, failures = job.plan.method.traits, state.control.failures
    if not job.plan.adaptive:
        unconverged = jnp.where(verdict.finite, Status.NOT_CONVERGED, Status.NON_FINITE)
        cause = jnp.where(verdict.converged, Status.TOLERANCE_MISSED, unconverged)
        return jnp.where(failures > traits.fixed_retries, cause, RUNNING).astype(jnp.int32)

    # Once the square of u overflows, a value that is not finite is only the end of a blow-up.
    is_huge = jnp.abs(state.u).max() > np.sqrt(np.finfo(state.u.dtype).max)
    cause = jnp.where(verdict.finite | is_huge, Status.BLOW_UP, Status.NON_FINITE)
    status = jnp.where(state.control.length < controller.shortest(state.elapsed), cause, RUNNING)
    if traits.most_failures is not None:
        has_stalled = verdict.finite & (failures >= traits.most_failures)
        status = jnp.where(has_stalled, Status.NOT_CONVERGED, status)
    return status.astype(jnp.int32)


def _row(job: Job, attempt: Attempt, trial: Trial) -> Row:
    """The trial without its sensitivities."""
    sub, states, diagnostics = attempt.task.sub, job.system.size, trial.diagnostics
    data = job.plan.method.traits.ansatz.of_first(states, trial.piece.data)
    return Row(
        start=sub.start,
        length=sub.length,
        u0=sub.u0[:states],
        data=jnp.where(jnp.isfinite(data), data, 0),
        cost=diagnostics.cost,
        residual=diagnostics.residual,
        history=diagnostics.history,
    )


def _tape(
    job: Job, stops: Stops, old: State, attempt: Attempt, trial: Trial, ending: Ending, moved: State
) -> Tape:
    states, held = job.system.size, None
    if old.phase is not None and stops.switch is not None:
        held = Held(modes=old.phase.modes, guard=old.phase.end.guard, switch=stops.switch)
    decisions = Decisions(
        stop=old.stop,
        aimed=attempt.aimed,
        arrived=ending.arrived,
        instant=ending.is_instant,
        fresh=old.fresh,
        used_jacobian=trial.diagnostics.used_jacobian,
        stiffness=trial.diagnostics.stiffness,
        cause=ending.cause,
        fired=ending.fired,
        held=held,
        sides=job.system.sides,
    )
    du0 = old.du[: 0 if job.system.explicit else states]
    return Tape(end=ending.elapsed, u_next=moved.u[:states], du0=du0, decisions=decisions)
