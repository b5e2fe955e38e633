"""Following g as it leaves zero after its own reset, as a ball leaves the floor.

As bounces get lower, two things go wrong. A whole bounce fits into the first interval of a window;
g has then *fallen back* unseen, and the search must look closer. Or the bounce is lower than
rounding, and g goes straight on to the side from which the reset turned it back: the ball has
*sunk* through its floor. If looking closer cannot find the bounce, the events are chattering.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxforms._base.types import Flag, Integer
from jaxforms._march.events.sampling import Samples
from jaxforms._problem.system import EventFlags, PerEvent


class Departure(NamedTuple):
    """What is carried from window to window."""

    has_fallen_back: EventFlags  # within the first interval of an earlier, wider window
    # The watch's `heading`, once the reset is seen to have turned g back from it, and for as long
    # as g is still zero; else 0.
    forbidden: PerEvent


class Observation(NamedTuple):
    """What one window shows."""

    falls_back: EventFlags  # g sets off to one side, yet ends the first interval on the other
    is_unresolved: EventFlags  # it had fallen back, and this close its bounce is lost in rounding
    forbidden: PerEvent  # as in `Departure`
    is_at_rest: EventFlags  # the reset left g with no slope at all


def first_departure(heading: PerEvent, fresh: Flag) -> Departure:
    """Without a restart, what was forbidden at the end of the last subdomain still is."""
    return Departure(
        has_fallen_back=jnp.zeros(len(heading), bool), forbidden=jnp.where(fresh, 0, heading)
    )


def observe(
    old: Departure, samples: Samples, at_reset: EventFlags, heading: PerEvent, is_finest: Flag
) -> Observation:
    """`at_reset` marks the events whose reset is at the very start of this window."""
    slope, first = samples.slope[:, 0], samples.g[:, 1]
    is_turned_back = at_reset & (slope * heading <= 0)
    return Observation(
        falls_back=at_reset & (jnp.sign(slope) * jnp.sign(first) < 0),
        is_unresolved=at_reset & old.has_fallen_back & ((first == 0) | is_finest),
        forbidden=jnp.where(is_turned_back, heading, old.forbidden),
        is_at_rest=at_reset & (slope == 0),
    )


def is_chattering(seen: Observation, samples: Samples, trusted: Integer) -> Flag:
    """Whether a bounce cannot be found. Only the samples up to `trusted` count."""
    first_off_zero = jnp.argmax(samples.g != 0, 1)
    side = jnp.take_along_axis(samples.g, first_off_zero[:, None], 1)[:, 0]
    has_sunk = (seen.forbidden * side > 0) & ~seen.falls_back & (first_off_zero <= trusted)
    return jnp.any(has_sunk | seen.is_unresolved)


def next_departure(old: Departure, seen: Observation, value: PerEvent) -> Departure:
    """For the next window, at whose start g has this `value`.

    Once g has left zero it may cross again. One that was left at rest may later go either way.
    """
    still_applies = (value == 0) & ~seen.is_at_rest
    return Departure(
        has_fallen_back=old.has_fallen_back | seen.falls_back,
        forbidden=jnp.where(still_applies, seen.forbidden, 0),
    )
