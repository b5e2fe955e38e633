"""Choosing the next subdomain to try."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxforms._base.types import Flag, Scalar
from jaxforms._march.controller import fit_length
from jaxforms._march.job import Job
from jaxforms._march.phases.pulses import resolving_length
from jaxforms._march.state import State
from jaxforms._march.stops import Stops
from jaxforms._problem.subdomain import Subdomain
from jaxforms._trainers.base import Task


class Attempt(NamedTuple):
    task: Task
    end: Scalar  # in elapsed time
    aimed: Flag  # whether that is the next stop
    is_owed: Flag | bool  # it ends at its start, where events are still to act

    @property
    def is_empty(self) -> Flag:
        return self.task.sub.length == 0

    @property
    def is_joint(self) -> Flag:
        """What coincides is joined by an empty subdomain. It is kept, since they may move apart."""
        return self.is_empty & (self.aimed | self.is_owed)


def propose(job: Job, stops: Stops, state: State) -> Attempt:
    """The length that the controller asks for, up to the next stop; 0 if the march is over."""
    end, aimed = stops.target(state.stop), jnp.bool(True)
    if job.plan.adaptive:
        length, remaining = state.control.length, end - state.elapsed
        if job.system.switches.timed_pulses is not None:
            length = resolving_length(
                job.system, stops, state.elapsed, jnp.minimum(length, remaining)
            )
        length, aimed = fit_length(length, remaining, job.plan.max_length)
        end = jnp.where(aimed, end, state.elapsed + length)
    is_owed: Flag | bool = False
    if state.watch is not None and job.system.restarts:
        debt = state.watch.debt
        end, is_owed = jnp.where(debt.is_instant, state.elapsed, end), debt.exists
    sub = Subdomain(
        clock=stops.clock(state.stop),
        start=state.elapsed,
        length=jnp.where(state.is_running, end - state.elapsed, 0),
        u0=state.u,
    )
    tolerance = job.tolerance
    if state.drained is not None:
        tolerance = tolerance._replace(atol=tolerance.atol + state.drained)
    task = Task(
        sub=sub,
        du0=state.du,
        fresh=state.fresh,
        peak=state.peak,
        invariants=state.invariants.values,
        span=stops.span,
        tolerance=tolerance,
    )
    return Attempt(task=task, end=end, aimed=aimed, is_owed=is_owed)
