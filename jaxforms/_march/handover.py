"""The state after an accepted subdomain: resets, jumps, and whether the march is over."""

import jax.numpy as jnp

from jaxforms._base.status import Status, first_status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer
from jaxforms._march.attempt import Attempt
from jaxforms._march.ending import Ending
from jaxforms._march.events.firing import End, next_watch
from jaxforms._march.job import Job
from jaxforms._march.state import State
from jaxforms._march.stops import END, SWITCH, Stops, jumps_at
from jaxforms._trainers.base import Verdict

# The next reset is likely about as near as the last, and must not be stepped over. So the next
# subdomain is at most so many times the gap between the last two.
_MOST_GAPS = 100
# Switches that coincide make no subdomain, yet must not go on for ever. So many count as one.
_TIES_PER_SUBDOMAIN = 16
# A surface is crossed *rapidly* within so many ticks of the last one, or, if the solution hardly
# moves through it, within this share of the span.
_RAPID_TICKS, _FAINT_GAP = 1e3, 1e-6


def hand_over(
    job: Job, stops: Stops, state: State, attempt: Attempt, verdict: Verdict, ending: Ending
) -> State:
    t, kind = stops.at_end(state.stop, ending.arrived, ending.elapsed)
    u = job.system.after_resets(t, ending.u, ending.fired, jumps_at(job, kind))
    new = state._replace(
        elapsed=ending.elapsed,
        u=u,
        du=ending.du,
        stop=state.stop + (ending.arrived & (kind != END) & (kind != SWITCH)),
        must_restart=kind >= SWITCH,
        fresh=state.fresh & attempt.is_empty,
        invariants=ending.invariants,
    )
    if new.phase is not None:
        new = new._replace(phase=new.phase._replace(is_over=kind == SWITCH))
    if ending.events is not None:
        new = _after_events(job, new, attempt, ending)
    if ending.exit is not None:
        new = _after_surfaces(job, stops, new, attempt, ending)
    is_terminated = _is_terminated(job, state, new, ending)
    return new._replace(status=_status(job, stops, new, attempt, verdict, is_terminated, kind))


def _after_events(job: Job, new: State, attempt: Attempt, ending: Ending) -> State:
    """Bring the watch up to date, and restart after a reset."""
    system, old, events = job.system, new.watch, ending.events
    assert old is not None and events is not None
    end = End(elapsed=ending.elapsed, u=ending.u, du=ending.du)
    watch = next_watch(system, old, events, attempt.task.sub, end, new.u)
    if not system.explicit and system.restarts:
        is_reset = (events.acting & system.resetting_events).any()
        watch = watch._replace(is_ending=is_reset & (events.acting & system.terminal_events).any())
    is_found = events.search.cut.occurred
    is_counted = is_found | (old.debt.exists & old.debt.is_new)
    longest = jnp.where(is_found, _MOST_GAPS * (new.elapsed - old.last_reset), jnp.inf)
    return new._replace(
        watch=select(is_counted, watch.after_reset(new.elapsed), watch),
        control=new.control.at_most(longest),
        must_restart=new.must_restart | events.is_cut,
    )


def _after_surfaces(job: Job, stops: Stops, new: State, attempt: Attempt, ending: Ending) -> State:
    """Note the exit, at which the march restarts, and where the surfaces stood before it."""
    old, exit, sub = new.stance, ending.exit, attempt.task.sub
    assert old is not None and exit is not None
    gap = new.elapsed - old.last_switch
    is_rapid = gap <= jnp.where(
        exit.is_faint, _FAINT_GAP * stops.span, _RAPID_TICKS * stops.tick(new.elapsed)
    )
    switched = old._replace(
        last_switch=new.elapsed, rapid_switches=jnp.where(is_rapid, old.rapid_switches + 1, 0)
    )
    stance = select(exit.occurred, switched, old)._replace(
        sides=old.sides._replace(is_loose=old.sides.is_loose & attempt.is_empty),
        x=job.system.surfaces(sub.clock.inside(new.elapsed), ending.u, ending.du).x,
        exit=exit,
        crossed=old.crossed & (new.elapsed == sub.start),
    )
    return new._replace(stance=stance, must_restart=new.must_restart | exit.occurred)


def _is_terminated(job: Job, old: State, new: State, ending: Ending) -> Flag | bool:
    """After a reset, an implicit problem first restarts once more, to be consistent."""
    if old.watch is None or new.watch is None:
        return False
    fired = (ending.fired & job.system.terminal_events).any()
    return old.watch.is_ending | (fired & ~new.watch.is_ending)


def _status(
    job: Job,
    stops: Stops,
    new: State,
    attempt: Attempt,
    verdict: Verdict,
    is_terminated: Flag | bool,
    kind: Integer,
) -> Integer:
    system, watch, stance, budget = job.system, new.watch, new.stance, job.max_subdomains
    will_be_spent = stops.span - attempt.end > attempt.task.sub.length * budget
    spent = new.counts.subdomains
    if new.phase is not None:
        spent = jnp.maximum(spent, new.phase.count // _TIES_PER_SUBDOMAIN)
    return first_status(
        (verdict.needs_jacobian & will_be_spent, Status.TOO_STIFF),
        (system.restarts and ~jnp.isfinite(new.u).all(), Status.NON_FINITE),
        (is_terminated, Status.TERMINATED),
        (stance is not None and stance.meets_second_surface, Status.TWO_SURFACES),
        (stance is not None and stance.is_chattering, Status.CHATTERING),
        (watch is not None and watch.is_chattering, Status.CHATTERING),
        (watch is not None and watch.crossings > job.max_events, Status.MAX_EVENTS),
        (kind == END, Status.SUCCESS),
        ((spent >= budget) & (new.elapsed < stops.span), Status.MAX_SUBDOMAINS),
    )
