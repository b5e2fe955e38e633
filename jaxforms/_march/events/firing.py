"""The events of one subdomain: those that the search finds, or those that were owed."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Integer, Scalar, Vector
from jaxforms._march.events import log
from jaxforms._march.events.functions import event_sampler
from jaxforms._march.events.log import Log, Logger
from jaxforms._march.events.search import Quest, Search, search
from jaxforms._march.events.watch import Watch, has_just_passed, is_still_zero, no_debt
from jaxforms._problem.subdomain import Subdomain
from jaxforms._problem.system import EventFlags, PerEvent, System
from jaxforms._program.members import when
from jaxforms._trainers.base import Piece, Task
from jaxforms.forms._ansatz import Curve


class End(NamedTuple):
    """Of a subdomain, before any reset."""

    elapsed: Scalar
    u: Vector
    du: Vector


class Events(NamedTuple):
    s: Scalar  # the fraction of the subdomain up to which they are known
    is_cut: Flag  # some act there
    cause: Integer  # whose root that is, or NO_EVENT
    acting: EventFlags
    postponed: EventFlags  # they fired too, and act next
    status: Integer
    log: Log
    crossings: Integer  # that were added to it
    search: Search
    band: PerEvent  # within which the sign of g is in doubt

    @property
    def windows(self) -> Integer:
        return self.search.windows


def find_events(
    system: System,
    watch: Watch,
    logger: Logger,
    task: Task,
    piece: Piece,
    curve: Curve,
    until: Scalar,
    most: Integer,
) -> Events:
    """Search up to the fraction `until`, for at `most` so many crossings."""
    sampler = event_sampler(system, task, curve, piece.error, watch)
    write = partial(log.write, logger.packing, logger.row, task.sub, curve)
    quest = Quest(sampler, fresh=task.fresh, until=until, write=write)
    found = search(quest, logger.log, most)

    cut, debt, entries = found.cut, watch.debt, found.log
    # Each reset waits for those before it, unless the solve ends here.
    resets = cut.fired & system.resetting_events & ~(cut.fired & system.terminal_events).any()
    first = jnp.argmax(resets).astype(jnp.int32)
    postponed = resets & (np.arange(len(resets)) != first)
    cause, acting = jnp.where(resets.any(), first, cut.cause), cut.fired & ~postponed
    if system.restarts:
        owed = debt.cause, debt.fired, watch.postponed & ~debt.fired
        cause, acting, postponed = select(debt.exists, owed, (cause, acting, postponed))
        is_written = logger.is_open & debt.exists & debt.is_new
        entries = when(is_written, lambda x: write(x, jnp.zeros(len(resets)), debt.fired), entries)
    # What lies before a NaN is kept. The next subdomain starts at the NaN, and fails.
    fails_later = (found.status == Status.NON_FINITE) & (found.reached > 0)
    return Events(
        s=found.reached,
        is_cut=cut.occurred | debt.exists,
        cause=cause,
        acting=acting,
        postponed=postponed,
        status=jnp.where(fails_later, RUNNING, found.status),
        log=entries,
        crossings=entries.count - logger.log.count,
        search=found,
        band=sampler.noise.band,
    )


def next_watch(
    system: System, old: Watch, events: Events, sub: Subdomain, end: End, reset: Vector
) -> Watch:
    """After a subdomain, at whose `end` the resets and jumps make the state `reset`."""
    found, cut, t = events.search, events.search.cut, sub.clock.time(end.elapsed)
    raw, slope = jax.jvp(system.events, (t, end.u), (sub.h, sub.h * end.du))
    # At a cut the search knows the signs only from a little earlier.
    is_clear = cut.occurred & ~cut.fired & (jnp.abs(raw) > events.band)
    value = jnp.where(is_clear, raw, found.window.value)
    # A surface on which the solution may now stay is passed by a hair.
    value = jnp.where(has_just_passed(raw, slope) & (raw * value > 0), 0, value)
    flowed = old._replace(
        raw=raw,
        slope=slope,
        on_surface=value == 0,
        heading=jnp.where(cut.fired, jnp.sign(cut.slope), found.departure.forbidden),
    )
    is_empty = (end.elapsed == sub.start) & ~cut.occurred
    new = select(old.debt.exists, old, select(is_empty, old._replace(raw=raw), flowed))
    return new._replace(
        value=jnp.where(old.debt.exists, old.value, value),
        on_surface=new.on_surface & is_still_zero(raw, system.events(t, reset), new.slope),
        postponed=events.postponed,
        debt=no_debt(len(raw)),
        crossings=old.crossings + events.crossings,
    )
