"""Beginning a phase, and making its end a stop of the march.

Only one switch is taken at a time. Those that coincide follow each other with empty subdomains
between them, so that each has its own derivative.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.job import Job
from jaxforms._march.phases.guards import NO_GUARD, read_guards
from jaxforms._march.phases.search import Switch, next_switch
from jaxforms._march.settling import until_settled
from jaxforms._march.stops import END, Stops
from jaxforms._march.tape import NextSwitch
from jaxforms._problem.system import System
from jaxforms._program.switches.findings import Modes
from jaxforms._program.switches.sites import Reading

_TIE_TICKS = 2  # within so many, two times count as one
# A switch may be found up to three ticks early. The equation is kept so many away from it, since
# a branch such as sqrt(t - a) has no value beyond.
_MARGIN_TICKS = 4
_KEPT_ROUNDINGS = 4  # a mode is kept if its x has moved by no more than so many


class Phase(NamedTuple):
    modes: Modes
    start: Scalar  # in elapsed time
    end: Switch
    is_over: Flag
    count: Integer  # of the phases so far


def before_first_phase(system: System) -> Phase:
    zero = jnp.zeros_like(system.t0)
    return Phase(
        modes=jnp.asarray(system.held_modes),
        start=zero,
        end=Switch(elapsed=zero, guard=jnp.int32(NO_GUARD)),
        is_over=jnp.bool(True),
        count=jnp.int32(0),
    )


def next_phase(system: System, stops: Stops, old: Phase) -> Phase:
    start = old.end.elapsed
    before = read_guards(replace(system, modes=old.modes), stops, start).reading
    modes = _settled(system, stops, start, _switched(old, before), before.x)
    return Phase(
        modes=modes,
        start=start,
        end=next_switch(replace(system, modes=modes), stops, start),
        is_over=jnp.bool(False),
        count=old.count + 1,
    )


def _switched(old: Phase, before: Reading) -> Modes:
    """The modes, of which the one whose guard has reached zero is stepped past it."""
    lower = jnp.arange(len(old.modes))
    modes = jnp.where(old.end.guard == lower, before.below, old.modes)
    return jnp.where(old.end.guard == lower + len(lower), before.above, modes)


def _settled(system: System, stops: Stops, elapsed: Scalar, given: Modes, x_before: Array) -> Modes:
    """The modes that follow from the `given` ones, since a switch makes later arguments jump.

    An argument that lands on its zero takes the sign from which it comes, and has its own switch
    next. So a pulse of no width still has the derivative of one that opens.
    """

    def settle(modes: Modes) -> Modes:
        reading, _, rates, roundings = read_guards(replace(system, modes=modes), stops, elapsed)
        arriving, slack = -jnp.sign(rates[: len(modes)]), _KEPT_ROUNDINGS * roundings[: len(modes)]
        is_moving = jnp.abs(arriving) == 1
        lands = is_moving & (reading.is_sign == 1) & (jnp.abs(reading.x) <= slack)
        is_kept = is_moving & (jnp.abs(reading.x - x_before) <= slack) & ~jnp.isnan(given)
        return jnp.where(is_kept, given, jnp.where(lands, arriving, reading.natural))

    return until_settled(settle, given)


def within(
    job: Job, stops: Stops, phase: Phase, stop: Integer, elapsed: Scalar
) -> tuple[Job, Stops]:
    """The job with the modes of the `phase`, and the stops with its end among them."""
    end, at_stop = phase.end.elapsed, stops.elapsed[stop]
    tie = _TIE_TICKS * stops.tick(jnp.minimum(end, stops.span))
    # A switch comes before a stop at the same time, except before the end of the span.
    is_next = end <= at_stop + jnp.where(stops.kind[stop] == END, -tie, tie)
    end = jnp.where(jnp.abs(end - at_stop) <= tie, at_stop, end)
    first, last = _inner_times(stops, phase)
    switch = NextSwitch(
        elapsed=jnp.where(end <= elapsed + tie, elapsed, jnp.minimum(end, stops.span)),
        is_next=is_next,
        first=first,
        last=last,
    )
    return job.holding(modes=phase.modes), stops._replace(switch=switch)


def _inner_times(stops: Stops, phase: Phase) -> tuple[Scalar, Scalar]:
    start, end = phase.start, jnp.minimum(phase.end.elapsed, 2 * stops.span)
    first = jnp.where(start > 0, start + _MARGIN_TICKS * stops.tick(start), 0)
    return first, jnp.maximum(end - _MARGIN_TICKS * stops.tick(end), first)
