"""Starting afresh: at the start of the span, and after a breakpoint, a jump or a reset."""

from functools import partial

import jax.numpy as jnp
import numpy as np

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Scalar, Vector
from jaxforms._march.consistency import Point, make_consistent
from jaxforms._march.controller import Control, first_length
from jaxforms._march.job import Job
from jaxforms._march.state import Beginning, State
from jaxforms._march.stops import Stops
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import Tolerance
from jaxforms._program.members import when

_DISTURBANCE_SEED = 4


def restart_if_due(job: Job, stops: Stops, state: State) -> State:
    return when(state.must_restart & state.is_running, partial(_restart, job, stops), state)


def _restart(job: Job, stops: Stops, state: State) -> State:
    """Find a consistent state, its slope and a first length."""
    system, tolerance, n = job.system, job.tolerance, job.system.size
    t = stops.clock(state.stop).inside(state.elapsed)
    guess = Point(u=_disturbed(system, state) if system.starts_vary else state.u, du=state.du)
    (u, du), status = _consistent(system, t, guess, stops.span)
    corrected = state.beginning.corrected | _differs(u[:n], state.u[:n], job.plan.tolerance)
    beginning = Beginning(u=u[:n], corrected=corrected)
    if stops.switch is not None:
        # Between two switches that coincide the equation need not have a value.
        is_tie = stops.switch.is_next & (stops.switch.elapsed == state.elapsed)
        u, du, status = select(
            is_tie & (status != RUNNING), (state.u, state.du, state.status), (u, du, status)
        )
    length = first_length(u, du, tolerance, stops.span, state.elapsed, state.control.length)
    return state._replace(
        status=status,
        u=u,
        du=du,
        must_restart=jnp.bool(False),
        fresh=jnp.bool(True),
        peak=jnp.maximum(state.peak, jnp.abs(u)),
        beginning=select((state.elapsed == 0) & (state.stop == 0), beginning, state.beginning),
        invariants=state.invariants._replace(values=system.invariants(u)),
        control=Control.starting_with(length),
    )


def _consistent(system: System, t: Scalar, guess: Point, span: Scalar) -> tuple[Point, Integer]:
    if not system.explicit:
        return make_consistent(system, t, guess, span)
    du = system.f(t, guess.u)
    status = jnp.where(jnp.isfinite(du + guess.u).all(), RUNNING, Status.NON_FINITE)
    return Point(u=guess.u, du=du), status.astype(jnp.int32)


def _disturbed(system: System, state: State) -> Vector:
    """The state, with a generic vector of the solution's size added to each sensitivity.

    A start, break or event that moves disturbs the sensitivities in a direction that is not known
    here. They only serve to choose the subdomains, so any direction will do.
    """
    u, n = state.u, system.size
    is_sensitivity = np.arange(len(u)) >= n
    has_size = jnp.tile(jnp.abs(u[:n]), system.copies) + jnp.abs(u) > 0
    size = jnp.tile(jnp.maximum(jnp.abs(u[:n]), state.peak[:n]), system.copies)
    direction = generic_numbers(u.shape, _DISTURBANCE_SEED) * is_sensitivity
    return u + direction * jnp.where(has_size, size, 1)


def _differs(u: Vector, given: Vector, tolerance: Tolerance) -> Flag:
    rounding = epsilon() * jnp.abs(u).max()
    allowed = tolerance.atol + jnp.maximum(tolerance.rtol * jnp.abs(u), rounding)
    return jnp.any(jnp.abs(u - given) > allowed)
