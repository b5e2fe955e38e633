"""Starting afresh: at the start of the span, and after a breakpoint, a jump or a reset."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Scalar, Vector
from jaxforms._march.consistency import Point, make_consistent
from jaxforms._march.controller import Control, first_length
from jaxforms._march.events.review import review
from jaxforms._march.job import Job
from jaxforms._march.state import Beginning, State
from jaxforms._march.stops import Stops
from jaxforms._march.surfaces import crossing, guards
from jaxforms._march.surfaces.stance import Stance
from jaxforms._problem.sliding import NEAR
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import Tolerance
from jaxforms._program.members import when

_DISTURBANCE_SEED = 4
_BLUR_TICKS = 16  # the equation is kept a few ticks away from a stop, on either side
_MOST_CORRECTION = 10  # tolerances
_MOST_ROUNDS = 30  # after these, the modes and the algebraic part do not agree


def restart_if_due(job: Job, stops: Stops, state: State) -> State:
    return when(state.must_restart & state.is_running, partial(_restart, job, stops), state)


def _restart(job: Job, stops: Stops, state: State) -> State:
    """Find a consistent state, its slope and modes, the events that are due, and a first length."""
    system, tolerance, n = job.system, job.tolerance, job.system.size
    t, stance, watch = stops.clock(state.stop).inside(state.elapsed), state.stance, state.watch
    guess = Point(u=_disturbed(system, state) if system.starts_vary else state.u, du=state.du)
    if stance is None:
        (u, du), status = _consistent(system, t, guess, stops.span)
    else:
        (u, du), status, stance = _among_surfaces(job, stops, state, t, guess)
        system = replace(system, sides=stance.sides)
    beginning = Beginning(u=u[:n], corrected=_differs(u[:n], system.u0, job.plan.tolerance))
    is_unchanged = (
        (state.elapsed == 0) & (state.stop == 0) & (watch is None or watch.crossings == 0)
    )
    if stops.switch is not None:
        # Between two switches that coincide the equation need not have a value.
        is_tie = stops.switch.is_next & (stops.switch.elapsed == state.elapsed)
        u, du, status = select(
            is_tie & (status != RUNNING), (state.u, state.du, state.status), (u, du, status)
        )
    if watch is not None and system.restarts:
        now = stops.clock(state.stop).time(state.elapsed)
        watch = review(system, watch, now, u, du, stops.direction, stops.span)
    length = first_length(
        u, du, tolerance, stops.span, state.elapsed, state.control, system.switches.may_slide
    )
    return state._replace(
        status=status,
        u=u,
        du=du,
        must_restart=jnp.bool(False),
        fresh=jnp.bool(True),
        peak=jnp.maximum(state.peak, jnp.abs(u)),
        beginning=select(is_unchanged, beginning, state.beginning),
        invariants=state.invariants._replace(values=system.invariants(u)),
        control=Control.starting_with(length)._replace(openings=state.control.openings),
        watch=watch,
        stance=stance,
    )


class _Round(NamedTuple):
    point: Point
    status: Integer
    stance: Stance
    is_stable: Flag
    count: Integer


def _among_surfaces(
    job: Job, stops: Stops, state: State, t: Scalar, guess: Point
) -> tuple[Point, Integer, Stance]:
    """A consistent point and its modes, each of which may depend on the other."""
    assert state.stance is not None
    system, at = job.system, guards.Moment(t, *guess)
    blur = guards.Moment(_BLUR_TICKS * stops.tick(state.elapsed), *(epsilon() * x for x in guess))
    stance = crossing.settled(system, crossing.after_exit(system, state.stance, at), at, blur)

    def revise(old: _Round) -> _Round:
        stance = old.stance
        point, status = _consistent(replace(system, sides=stance.sides), t, guess, stops.span)
        at, has_failed = guards.Moment(t, *point), status != RUNNING
        if not system.explicit:
            # What the last subdomain left in the algebraic part is within the tolerance.
            error = _MOST_CORRECTION * job.tolerance.rtol * state.peak + job.tolerance.atol
            corrected = blur._replace(u=error, du=job.tolerance.rtol * _MOST_CORRECTION * point.du)
            stance = select(has_failed, stance, crossing.settled(system, stance, at, corrected))
        loosened = stance.sides._replace(is_loose=stance.sides.is_loose | has_failed)
        lets_go = stance.sides.is_sliding & (has_failed | ~crossing.can_slide(system, stance, at))
        stance = select(
            lets_go, crossing.on_one_side(stance, NEAR), stance._replace(sides=loosened)
        )
        same = map(
            partial(jnp.array_equal, equal_nan=True), stance.sides, old.stance.sides, strict=True
        )
        return _Round(point, status, stance, jnp.stack(list(same)).all(), old.count + 1)

    last = lax.while_loop(
        lambda now: ~now.is_stable & (now.count < _MOST_ROUNDS),
        revise,
        _Round(guess, jnp.int32(RUNNING), stance, is_stable=jnp.bool(False), count=jnp.int32(0)),
    )
    return last.point, jnp.where(last.is_stable, last.status, Status.CHATTERING), last.stance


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
