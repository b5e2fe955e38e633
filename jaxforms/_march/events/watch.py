"""What the march remembers about the event functions from one subdomain to the next.

`handover` brings it up to date after each accepted subdomain, and the next search starts from it.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxforms._base.precision import epsilon
from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.controller import shortest
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.system import EventFlags, PerEvent

# Resets are *rapid* if they are fewer than so many of the shortest subdomains apart, and the
# events chatter if that happens so many times in a row, and once more for each further event.
_RAPID_GAP, _MOST_RAPID_RESETS = 250, 3
# A reset has left g at zero if it at most doubled what the search left of it, or if g is within
# so many epsilon of the subdomain from its root.
_STILL_ZERO_FACTOR, _STILL_ZERO_EPSILONS = 2, 1e3


class Debt(NamedTuple):
    """Events that act at the very start of the next subdomain, which ends there."""

    exists: Flag
    fired: EventFlags
    cause: Integer  # the one whose root this is; NO_EVENT if it only follows what came before
    is_new: Flag  # they are not yet in the log

    @property
    def is_instant(self) -> Flag:
        return self.exists & (self.cause == NO_EVENT)


class Watch(NamedTuple):
    value: PerEvent  # g at the end of the last subdomain, with the sign that it has for certain
    raw: PerEvent  # the same as it was computed, before any reset
    slope: PerEvent  # dg/ds at the last cut
    on_surface: EventFlags  # g was at zero there, and the resets left it so
    heading: PerEvent  # the sign towards which g was crossing, until it has left zero; else 0
    postponed: EventFlags  # it fired with another, and its own reset is still to come
    debt: Debt
    is_ending: Flag  # a terminal event has fired, and the state is still to be made consistent
    crossings: Integer  # of all events so far
    last_reset: Scalar  # in elapsed time
    rapid_resets: Integer  # in a row

    @property
    def is_chattering(self) -> Flag:
        return self.rapid_resets >= _MOST_RAPID_RESETS + len(self.value) - 1

    def after_reset(self, elapsed: Scalar) -> Watch:
        is_rapid = elapsed - self.last_reset <= _RAPID_GAP * shortest(elapsed)
        rapid_resets = jnp.where(is_rapid, self.rapid_resets + 1, 0)
        return self._replace(last_reset=elapsed, rapid_resets=rapid_resets)


def no_debt(events: int) -> Debt:
    no = jnp.bool(False)
    return Debt(exists=no, fired=jnp.zeros(events, bool), cause=jnp.int32(NO_EVENT), is_new=no)


def first_watch(events: int) -> Watch:
    zeros, none = jnp.zeros(events), jnp.zeros(events, bool)
    return Watch(
        value=zeros,
        raw=zeros,
        slope=zeros,
        on_surface=none,
        heading=zeros,
        postponed=none,
        debt=no_debt(events),
        is_ending=jnp.bool(False),
        crossings=jnp.int32(0),
        last_reset=jnp.zeros(()),
        rapid_resets=jnp.int32(0),
    )


def has_just_passed(g: PerEvent, slope: PerEvent) -> EventFlags:
    """Whether a root lies behind by no more than the search can resolve."""
    return (g * slope > 0) & is_still_zero(0 * g, g, slope)


def is_still_zero(before: PerEvent, after: PerEvent, slope: PerEvent) -> EventFlags:
    """Whether g, which was at a root `before` the resets, is still there `after` them."""
    resolution = _STILL_ZERO_EPSILONS * epsilon() * jnp.abs(slope)
    return jnp.abs(after) <= _STILL_ZERO_FACTOR * jnp.abs(before) + resolution
