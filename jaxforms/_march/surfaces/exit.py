"""Searching a trained subdomain for the first place at which it leaves its modes.

Take a block that friction stops. Under the mode v > 0 its guard v falls through zero: an exit. The
next subdomain holds v < 0, and its guard -v starts at zero, so it is *lifted* by its rounding. It
falls at once, which is a *return*. That subdomain ends where it began, as an *instant*, and the
block slides. A guard that is no steeper than its noise is *faint*, and is cut at its root.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.precision import epsilon, tiny
from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.events.log import Log
from jaxforms._march.events.sampling import Fractions, Noise, Raw, Sampler
from jaxforms._march.events.search import Quest, search
from jaxforms._march.surfaces.guards import (
    NEVER_ZERO,
    Moment,
    PerGuard,
    distance,
    guards,
    reach,
    share_slack,
)
from jaxforms._march.surfaces.stance import Exit, Stance
from jaxforms._problem.subdomain import Subdomain
from jaxforms._problem.system import System
from jaxforms._trainers.base import Piece, Task
from jaxforms.forms._ansatz import Curve

_ROUNDING_ULPS = 16  # of each term of x
# The exit lies past the surface by that rounding, so that an event on the surface comes first, but
# by no more than so many epsilon of the subdomain.
_MOST_OVERSHOOT = 100
_NEAR_BANDS = 8  # a guard that exits with a slope of no more in its time has never been far inside


class Found(NamedTuple):
    exit: Exit
    s: Scalar  # the fraction of the subdomain over which the modes hold
    is_instant: Flag  # the mode held only at the start, as sign(x) = 0 does
    windows: Integer


def find_exit(
    system: System, stance: Stance, task: Task, piece: Piece, curve: Curve, is_searched: Flag
) -> Found:
    sub = task.sub
    start = Moment(t=sub.times(0), u=sub.u0, du=task.du0)
    first, noise = system.surfaces(*start), _noise(system, start, sub, piece)
    # A start that noise has put past a bound counts as lying on it.
    at_start = jnp.append(distance(first), 0)
    lift = jnp.where(at_start <= noise.band, noise.rounding - jnp.minimum(at_start, 0), tiny())
    sampler = _sampler(system, stance, sub, curve, noise, lift)
    quest = Quest(sampler, far_side=0 * lift, fresh=task.fresh, until=jnp.ones_like(sub.length))
    found = search(quest, Log(entries=jnp.zeros(0), count=jnp.int32(0)), is_searched.astype(int))

    guard, s = found.cut.cause, found.reached
    (u,), (du,) = curve(s[None])
    last = system.surfaces(sub.times(s), u, du)
    rises = jnp.append(last.upper - last.x < last.x - last.lower, False)
    stayed_near = s * jnp.abs(found.cut.slope) <= _NEAR_BANDS * noise.band
    was_crossed = jnp.append(jnp.tile(stance.crossed, 2), False)
    exit = Exit(
        guard=guard,
        rises=rises[guard],
        is_return=system.switches.may_slide
        & found.cut.occurred
        & (was_crossed & stayed_near)[guard],
        is_faint=noise.is_flat(found.cut.slope)[guard],
    )
    has_no_width = found.cut.occurred & jnp.append(first.lower == first.upper, False)[guard]
    is_instant = has_no_width | (exit.is_return & ~exit.is_faint)
    overshoot = jnp.fmin(
        (noise.rounding / jnp.abs(found.cut.slope))[guard], _MOST_OVERSHOOT * epsilon()
    )
    s = jnp.minimum(s + jnp.where(exit.occurred, overshoot, 0), 1)
    s = jnp.where(is_instant, 0, jnp.where(is_searched, s, 1))
    return Found(exit=exit, s=s, is_instant=is_instant, windows=found.windows)


def _noise(system: System, start: Moment, sub: Subdomain, piece: Piece) -> Noise:
    sizes = Moment(t=jnp.abs(sub.t0) + sub.length, u=piece.size, du=jnp.abs(piece.du_end))
    errors = Moment(t=0 * sub.length, u=piece.error, du=piece.error / sub.length)
    terms, error = jax.vmap(lambda change: reach(system, start, change))(
        jax.tree.map(lambda *both: jnp.stack(both), sizes, errors)
    )
    terms += jnp.nan_to_num(system.surfaces(*start).size, posinf=0)
    return Noise(
        rounding=jnp.append(_ROUNDING_ULPS * epsilon() * terms + tiny(), share_slack()),
        error=jnp.append(error, 0),
    )


def _sampler(
    system: System, stance: Stance, sub: Subdomain, curve: Curve, noise: Noise, lift: PerGuard
) -> Sampler:
    is_sliding, count = stance.sides.is_sliding, len(lift)
    is_watched = jnp.concatenate([~stance.along, ~stance.along & is_sliding, is_sliding[None]])

    def lifted(at: Moment) -> PerGuard:
        g = guards(system, at)
        return jnp.where(is_watched[:, None] & ~jnp.isnan(g), g + lift[:, None], NEVER_ZERO)

    def read(s: Fractions) -> Raw:
        (u, du), (_, bend) = jax.jvp(curve, (s,), (jnp.ones_like(s),))
        at, slopes = Moment(sub.times(s), u.T, du.T), Moment(sub.h + 0 * s, sub.h * du.T, bend.T)
        return Raw(*jax.jvp(lifted, (at,), (slopes,)))

    return Sampler(
        read=read,
        noise=noise,
        first_value=jnp.full_like(lift, jnp.nan),
        directions=np.full(count, -1),
        cutting=np.ones(count, bool),
        at_reset=np.zeros(count, bool),
    )
