"""The state after an accepted subdomain: resets, jumps, and whether the march is over."""

import jax.numpy as jnp

from jaxforms._base.status import Status, first_status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.attempt import Attempt
from jaxforms._march.ending import Ending
from jaxforms._march.events.watch import is_still_zero
from jaxforms._march.job import Job
from jaxforms._march.state import State
from jaxforms._march.stops import END, SWITCH, Stops, jumps_at
from jaxforms._trainers.base import Verdict

# The next reset is likely about as near as the last, and must not be stepped over. So the next
# subdomain is at most so many times the gap between the last two.
_MOST_GAPS = 100
# Switches that coincide make no subdomain, yet must not go on for ever. So many count as one.
_TIES_PER_SUBDOMAIN = 16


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
    if ending.search is not None:
        new = _after_events(job, new, t, ending, attempt.is_empty)
    return new._replace(status=_status(job, stops, new, attempt, verdict, ending, kind))


def _after_events(job: Job, new: State, t: Scalar, ending: Ending, is_empty: Flag) -> State:
    """Bring the watch up to date, and restart after a reset."""
    old, found = new.watch, ending.search
    assert old is not None and found is not None
    cut, events = found.cut, job.system.events
    stays = is_still_zero(events(t, ending.u), events(t, new.u), cut.slope)
    far_side = jnp.where(cut.fired, jnp.sign(cut.slope), found.departure.forbidden)
    # After an empty subdomain all is as before, unless a jump has moved g.
    watch = old._replace(
        value=found.window.value,
        on_surface=jnp.where(is_empty, old.on_surface, cut.fired) & stays,
        far_side=jnp.where(is_empty, old.far_side, far_side),
        crossings=old.crossings + ending.crossings,
    )
    longest = jnp.where(cut.occurred, _MOST_GAPS * (new.elapsed - old.last_reset), jnp.inf)
    return new._replace(
        watch=select(cut.occurred, watch.after_reset(new.elapsed), watch),
        control=new.control._replace(length=jnp.minimum(new.control.length, longest)),
        must_restart=new.must_restart | cut.occurred,
    )


def _status(
    job: Job,
    stops: Stops,
    new: State,
    attempt: Attempt,
    verdict: Verdict,
    ending: Ending,
    kind: Integer,
) -> Integer:
    system, watch, budget = job.system, new.watch, job.max_subdomains
    will_be_spent = stops.span - attempt.end > attempt.task.sub.length * budget
    spent = new.counts.subdomains
    if new.phase is not None:
        spent = jnp.maximum(spent, new.phase.count // _TIES_PER_SUBDOMAIN)
    return first_status(
        (verdict.needs_jacobian & will_be_spent, Status.TOO_STIFF),
        (system.restarts and ~jnp.isfinite(new.u).all(), Status.NON_FINITE),
        ((ending.fired & system.terminal_events).any(), Status.TERMINATED),
        (watch is not None and watch.is_chattering, Status.CHATTERING),
        (watch is not None and watch.crossings > job.max_events, Status.MAX_EVENTS),
        (kind == END, Status.SUCCESS),
        ((spent >= budget) & (new.elapsed < stops.span), Status.MAX_SUBDOMAINS),
    )
