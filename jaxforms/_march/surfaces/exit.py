"""Searching a trained subdomain for the first place at which it leaves its modes.

Take a block that friction stops. Under the mode v > 0 its guard v falls through zero: an exit. The
next subdomain holds v < 0, and its guard -v starts at zero, so it is *lifted* by its rounding. It
falls at once, which is a *return*. That subdomain ends where it began, as an *instant*, and the
block slides. A guard that is no steeper than its noise is *faint*, and is cut at its root.

Arrays with a number for each guard hold the near side of all entries, then the far side, then the
share. So `jnp.append` both flattens the two sides and adds the share's number.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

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
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.sliding import FAR, NEAR, BothSides
from jaxforms._problem.subdomain import Subdomain
from jaxforms._problem.system import System
from jaxforms._program.switches.sites import Reading
from jaxforms._trainers.base import Piece, Task
from jaxforms.forms._ansatz import Curve

_ROUNDING_ULPS = 16  # of each term of x
# The exit lies past the surface by that rounding, so that an event on the surface comes first, but
# by no more than so many epsilon of the subdomain.
_MOST_OVERSHOOT = 100
# A guard has stayed near zero if its slope at the exit, times the way there, is under so many times
# its noise.
_NEAR_BANDS = 8


class Found(NamedTuple):
    exit: Exit
    s: Scalar  # the fraction of the subdomain over which the modes hold
    is_instant: Flag  # they held only at the start: it is a return, or a mode such as sign(x) = 0
    windows: Integer


def find_exit(
    system: System, stance: Stance, task: Task, piece: Piece, curve: Curve, is_searched: Flag
) -> Found:
    sub = task.sub
    start = Moment(t=sub.times(0), u=sub.u0, du=task.du0)
    first = system.surfaces(*start)
    noise = _noise(system, start, first, sub, piece)
    # A start that noise has put past a bound counts as lying on it.
    at_start = jnp.append(distance(first), 0)
    lift = jnp.where(at_start <= noise.band, noise.rounding - jnp.minimum(at_start, 0), tiny())
    sampler = _sampler(system, stance, sub, curve, noise, lift)
    quest = Quest(sampler, fresh=task.fresh, until=jnp.ones_like(sub.length))
    found = search(quest, Log(entries=jnp.zeros(0), count=jnp.int32(0)), is_searched.astype(int))

    s, entry, occurred = found.reached, found.cut.cause, found.cut.occurred
    (u,), (du,) = curve(s[None])
    last = system.surfaces(sub.times(s), u, du)
    guard = _guard_of(stance, entry, distance(last) + lift[:-1].reshape(2, -1))
    slope, own = jnp.abs(found.cut.slope[entry]), jax.tree.map(lambda x: x[guard], noise)
    stayed_near = s * slope <= _NEAR_BANDS * own.band
    has_no_width = occurred & jnp.append(first.lower == first.upper, False)[guard]
    was_crossed = stance.crossed[entry] & (entry != stance.sides.entry) & ~has_no_width
    exit = Exit(
        guard=jnp.where(occurred, guard, NO_EVENT),
        rises=jnp.append(last.upper - last.x < last.x - last.lower, False)[guard],
        is_return=system.switches.may_slide & occurred & was_crossed & stayed_near,
        is_faint=own.is_flat(slope),
    )
    is_instant = has_no_width | (exit.is_return & ~exit.is_faint)
    overshoot = jnp.fmin(own.rounding / slope, _MOST_OVERSHOOT * epsilon())
    s = jnp.minimum(s + jnp.where(occurred, overshoot, 0), 1)
    s = jnp.where(is_instant, 0, jnp.where(is_searched, s, 1))
    return Found(exit=exit, s=s, is_instant=is_instant, windows=found.windows)


def _noise(system: System, start: Moment, first: Reading, sub: Subdomain, piece: Piece) -> Noise:
    sizes = Moment(t=jnp.abs(sub.t0) + sub.length, u=piece.size, du=jnp.abs(piece.du_end))
    errors = Moment(t=0 * sub.length, u=piece.error, du=piece.error / sub.length)
    terms, error = jax.vmap(lambda change: reach(system, start, change))(
        jax.tree.map(lambda *both: jnp.stack(both), sizes, errors)
    )
    terms += jnp.nan_to_num(first.size, posinf=0)
    return Noise(
        rounding=jnp.append(_ROUNDING_ULPS * epsilon() * terms + tiny(), share_slack()),
        error=jnp.append(error, 0),
    )


def _sampler(
    system: System, stance: Stance, sub: Subdomain, curve: Curve, noise: Noise, lift: PerGuard
) -> Sampler:
    """One function is searched for each entry: the lesser guard of its two sides.

    The entry along which the solution slides has no guards of its own, and stands for the share.
    """
    count = len(stance.along)
    is_share = np.arange(count) == stance.sides.entry
    is_watched = (is_share | ~stance.along)[:, None]

    def joined(x: PerGuard, join: Callable[[Array, Array], Array]) -> Array:
        return jnp.where(is_share, x[-1:].T, join(x[:count], x[count:-1]).T).T

    def lifted(at: Moment) -> Array:
        g = joined(guards(system, at) + lift[:, None], lambda a, b: jnp.where(b < a, b, a))
        return jnp.where(is_watched & ~jnp.isnan(g), g, NEVER_ZERO)

    def read(s: Fractions) -> Raw:
        (u, du), (_, bend) = jax.jvp(curve, (s,), (jnp.ones_like(s),))
        at, slopes = Moment(sub.times(s), u.T, du.T), Moment(sub.h + 0 * s, sub.h * du.T, bend.T)
        return Raw(*jax.jvp(lifted, (at,), (slopes,)))

    return Sampler(
        read=read,
        noise=Noise(*(joined(x, jnp.maximum) for x in noise)),
        first_value=jnp.full(count, jnp.nan, lift.dtype),
        directions=np.full(count, -1),
        cutting=np.ones(count, bool),
        at_reset=np.zeros(count, bool),
        heading=np.zeros(count, lift.dtype),
    )


def _guard_of(stance: Stance, entry: Integer, lifted: BothSides) -> Integer:
    """Which of the guards that this `entry` stands for has reached zero."""
    count, is_far = len(stance.along), lifted[FAR, entry] < lifted[NEAR, entry]
    return jnp.where(entry == stance.sides.entry, 2 * count, entry + count * is_far)
