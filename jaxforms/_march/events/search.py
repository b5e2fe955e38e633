"""Finding every zero of the event functions on one subdomain, from left to right.

The search looks at a *window*, at first the whole subdomain, in 15 intervals. It takes the first
interval that holds a crossing or is *doubtful*, which is to say that it may hold roots that the
signs at its ends do not show. It then makes one of three moves:

- *zoom*: the part of it that may hold roots becomes the window, unless they are already precise;
- *settle*: if they are, they are logged, and the window is all that follows the interval;
- *pass*: if there is no such interval, the next window follows this one and is 15 times as wide.

It ends at the end of the subdomain, or at the first root of an event that *cuts* the subdomain
because it stops the solve or resets the state. It gives up earlier if g is NaN or chatters, or if
its crossings or windows are spent. Wherever it ends, the subdomain ends too.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxforms._base.capacity import SEARCH_WINDOWS
from jaxforms._base.precision import epsilon
from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.events import departure
from jaxforms._march.events.departure import Departure
from jaxforms._march.events.intervals import Intervals, examine
from jaxforms._march.events.log import Log
from jaxforms._march.events.sampling import INTERVALS, Sampler, Samples
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.system import EventFlags, PerEvent

_FINEST_EPSILONS = 50  # to this share of the subdomain a root is found
_SIMULTANEOUS = 100  # roots within so many times that of the cut fire with it
# A zoom shrinks the error of a root 200 times or more. If it does not even shrink to this share, in
# an interval of under so many square roots of epsilon, then all that is left is rounding.
_STALLED_SHARE, _STALLED_WIDTH = 0.1, 70

WriteLog = Callable[[Log, PerEvent, EventFlags], Log]  # adds the roots that fired


class Window(NamedTuple):
    start: Scalar  # a fraction of the subdomain
    width: Scalar
    value: PerEvent  # g at `start`
    root_error: Scalar  # in the interval that this window zooms into; else infinite


class Cut(NamedTuple):
    cause: Integer  # the event that cuts the subdomain, or NO_EVENT
    fired: EventFlags  # that one, and any others at the same moment
    slope: PerEvent  # dg/ds there

    @property
    def occurred(self) -> Flag:
        return self.cause != NO_EVENT


class Search(NamedTuple):
    window: Window
    departure: Departure
    cut: Cut
    log: Log
    windows: Integer
    status: Integer  # RUNNING, CHATTERING, or NON_FINITE if g is NaN at the window's start

    @property
    def reached(self) -> Scalar:
        """The fraction of the subdomain up to which all crossings are known."""
        return self.window.start


class _Choice(NamedTuple):
    """The first interval of a window that holds a crossing or is doubtful."""

    exists: Flag
    index: Integer
    interval: Intervals
    is_settled: Flag


class Quest(NamedTuple):
    """What is searched, and how far."""

    sampler: Sampler
    fresh: Flag  # the subdomain follows a restart
    until: Scalar  # a fraction of the subdomain
    write: WriteLog = lambda log, roots, fired: log


def search(quest: Quest, log: Log, most_crossings: Integer) -> Search:
    """Log the crossings up to the first cut. The search also ends after `most_crossings`."""

    def proceed(now: Search) -> Flag:
        has_room = (now.log.count - log.count < most_crossings) & (now.windows < SEARCH_WINDOWS)
        is_over = (now.reached >= quest.until) | now.cut.occurred | (now.status != RUNNING)
        return has_room & ~is_over

    zero, value = jnp.zeros_like(quest.until), quest.sampler.first_value
    first = Search(
        window=Window(start=zero, width=zero + 1, value=value, root_error=zero + jnp.inf),
        departure=departure.first_departure(quest.sampler.heading, quest.fresh),
        cut=Cut(
            cause=jnp.int32(NO_EVENT),
            fired=jnp.zeros(len(value), bool),
            slope=jnp.zeros_like(value),
        ),
        log=log,
        windows=jnp.int32(0),
        status=jnp.int32(RUNNING),
    )
    return lax.while_loop(proceed, partial(_look, quest), first)


def _look(quest: Quest, old: Search) -> Search:
    """Sample one window, choose an interval, log its roots if they are settled, and move on."""
    sampler, rest = quest.sampler, quest.until - old.window.start
    window = old.window._replace(width=jnp.minimum(old.window.width, rest))
    samples = sampler.window(window.start, window.width, window.value)
    at_reset, is_finest = sampler.at_reset & (window.start == 0), samples.widths[0] < _finest()
    seen = departure.observe(old.departure, samples, at_reset, quest.sampler.heading, is_finest)
    choice = _choose(sampler, samples, seen.falls_back, window.root_error)

    roots = jnp.where(choice.is_settled, choice.interval.root, jnp.inf)
    cut, cut_at, logged = _first_cut(sampler, roots, choice.interval.slope)
    log = lax.cond(choice.is_settled, lambda x: quest.write(x, roots, logged), lambda x: x, old.log)

    # If there is a NaN and no interval to zoom into, the NaN is as near as can be told.
    is_nan = ~choice.exists & jnp.isnan(samples.g).any()
    window = _next_window(window, samples, choice, is_nan, quest.until)
    at_cut = window._replace(start=cut_at, value=jnp.where(logged, 0, choice.interval.left))
    # Past the chosen interval the samples may have skipped something.
    trusted = jnp.where(choice.exists, choice.index, INTERVALS)
    is_chattering = departure.is_chattering(seen, samples, trusted)
    status = jnp.where(is_nan, Status.NON_FINITE, RUNNING)
    return Search(
        window=select(cut.occurred, at_cut, window),
        departure=departure.next_departure(old.departure, seen, window.value),
        cut=cut,
        log=log,
        windows=old.windows + 1,
        status=jnp.where(is_chattering, Status.CHATTERING, status).astype(jnp.int32),
    )


def _choose(
    sampler: Sampler, samples: Samples, falls_back: EventFlags, earlier_error: Scalar
) -> _Choice:
    intervals = examine(samples, sampler.directions)
    hides_bounce = falls_back[:, None] & (np.arange(INTERVALS) == 0)
    intervals = intervals._replace(is_doubtful=intervals.is_doubtful | hides_bounce)
    is_candidate = (intervals.crosses | intervals.is_doubtful).any(0)
    exists, index = is_candidate.any(), jnp.argmax(is_candidate)
    interval = jax.tree.map(lambda x: x[..., index], intervals)

    width, error = interval.width, interval.root_error.max()
    is_narrow = width < _STALLED_WIDTH * epsilon() ** 0.5
    has_stalled = is_narrow & (error > _STALLED_SHARE * earlier_error)
    is_precise = (error <= _finest()) | (width < _finest()) | has_stalled
    is_settled = exists & ~interval.is_doubtful.any() & is_precise
    return _Choice(exists=exists, index=index, interval=interval, is_settled=is_settled)


def _first_cut(
    sampler: Sampler, roots: PerEvent, slope: PerEvent
) -> tuple[Cut, Scalar, EventFlags]:
    """The earliest root that cuts the subdomain, its place, and the roots that are not after it."""
    cutting = jnp.where(sampler.cutting, roots, jnp.inf)
    place = cutting.min()
    occurred = jnp.isfinite(place)
    logged = jnp.isfinite(roots) & (roots <= place + _SIMULTANEOUS * _finest())
    cause = jnp.where(occurred, jnp.argmin(cutting), NO_EVENT).astype(jnp.int32)
    return Cut(cause=cause, fired=logged & occurred, slope=slope), place, logged


def _next_window(
    old: Window, samples: Samples, choice: _Choice, is_nan: Flag, until: Scalar
) -> Window:
    """Zoom into the chosen interval, go on after it if it is settled, or pass the whole window."""
    interval, index = choice.interval, choice.index
    first = jnp.where(choice.exists, index + choice.is_settled, jnp.where(is_nan, 0, INTERVALS))
    is_end = (first == INTERVALS) & (old.width == until - old.start)  # which rounding must not miss
    start, value = jnp.where(is_end, until, samples.s[first]), samples.g[:, first]
    pass_on = Window(start=start, width=INTERVALS * old.width, value=value, root_error=jnp.inf)
    settle = pass_on._replace(width=1.0)

    # Roots that are certain lie within their errors of the chords' roots.
    margin, width, error = (
        interval.root_error + _finest(),
        interval.width,
        interval.root_error.max(),
    )
    before = (interval.root - margin - start).min()
    after = jnp.where(interval.crosses, interval.root + margin - start, 0).max()
    before, after = select(interval.is_doubtful.any(), (0.0, width), (before, after))
    before, after = jnp.fmax(before, 0), jnp.fmin(after, width)
    zoom = Window(
        start=start + before,
        width=after - before,
        value=value,
        root_error=jnp.where(error > 0, error, jnp.inf),
    )
    return select(choice.exists, select(choice.is_settled, settle, zoom), pass_on)


def _finest() -> float:
    return _FINEST_EPSILONS * epsilon()
