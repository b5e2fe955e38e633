"""Finding every zero of the event functions on one subdomain.

A window is sampled in 16 intervals, with slopes. An interval that holds a crossing, or could
hide a pair of them, becomes the next window; so one loop both searches and refines.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon, real_dtype
from jaxforms.packing import Packing
from jaxforms.record import Crossing
from jaxforms.subdomain import Subdomain
from jaxforms.system import System

INTERVALS = 16
MOST_WINDOWS = 2048  # after these the subdomain is cut, which keeps a compiled chunk short


class Watch(NamedTuple):
    """What is known about each event function at the start of a subdomain."""

    value: Array
    on_surface: Array  # it has just fired, and its reset left it at zero
    side: Array  # the sign to which it was crossing then; later the `barrier` of Search


class Search(NamedTuple):
    start: Array  # of the window, as a fraction of the subdomain; at the end, where to cut
    width: Array
    value: Array  # at `start`
    blur: Array  # how uncertain the root was in the last window
    hiding: Array  # events that left their surface and came back within the first interval
    barrier: Array  # for one that its reset turned back and is still at zero, the sign it must shun
    fired: Array  # events that fired at the cut
    lead: Array  # the one that caused the cut, or -1
    slope: Array  # of each event function there
    chattering: Array
    finite: Array
    windows: Array
    log: Array
    logged: Array


def search(
    system: System,
    sub: Subdomain,
    curve: Callable[[Array], tuple[Array, Array]],
    watch: Watch,
    active: Array,
    log: Array,
    logged: Array,
    row: Array,
    packing: Packing,
) -> Search:
    """Log the crossings up to the first one that stops or resets the solution."""
    kinds = system.signature.events
    direction = np.array([kind.direction for kind in kinds])
    resets = system.functions.event_resets
    cuts = np.array(
        [kind.terminal or reset is not None for kind, reset in zip(kinds, resets, strict=True)]
    )
    # Uneven, so that no period of an event function can look like a constant.
    fractions = np.cumsum(
        np.append(0, np.abs(generic_numbers((INTERVALS,), 5))), dtype=real_dtype()
    )
    fractions /= fractions[-1]
    finest = 50 * epsilon()

    # Values within rounding of zero count as zero, or they would cross it again and again.
    by_t, by_u = jax.tree.map(jnp.nan_to_num, jax.jacrev(system.events, (0, 1))(sub.t0, sub.u0))
    blind = 2 * epsilon() * (jnp.abs(by_t * sub.t0) + jnp.abs(by_u * sub.u0).sum(1))
    at_start = system.events(sub.t0, sub.u0)
    offset = jnp.where(sub.fresh & watch.on_surface, at_start, 0)

    def snap(g: Array) -> Array:
        return jnp.where(jnp.abs(g - offset) <= blind, 0, g - offset)

    def look(old: Search) -> Search:
        width = jnp.minimum(old.width, 1 - old.start)
        s, steps = old.start + width * fractions, width * np.diff(fractions)[:, None]
        u, du = curve(s)
        if system.explicit:  # the form's slope has an error, which a start at rest cannot bear
            du = jnp.where((sub.fresh & (s == 0))[:, None], sub.du0, du)
        along = lambda t, u, du: jax.jvp(system.events, (t, u), (sub.h, sub.h * du))
        g, slope = jax.vmap(along)(sub.t0 + s * sub.h, u, du)
        g = jnp.concatenate([old.value[None], snap(g[1:])])
        left, right, rise = g[:-1], g[1:], g[1:] - g[:-1]
        slope = jnp.where(jnp.isfinite(slope), slope, 0)
        d_left, d_right = steps * slope[:-1], steps * slope[1:]
        bend = jnp.abs(d_left - rise) + jnp.abs(d_right - rise)

        crossing = (left != 0) & (jnp.sign(left) * jnp.sign(right) <= 0)
        wanted = crossing & ((direction == 0) | (direction == -jnp.sign(left)))
        # A cubic with these end slopes is monotone; leaving zero, so is a higher power.
        ratios = d_left / rise, d_right / rise / jnp.where(left == 0, 7, 1)
        monotone = (jnp.minimum(*ratios) >= 0) & (jnp.maximum(*ratios) <= 3)
        clear = ~crossing & (jnp.minimum(jnp.abs(left), jnp.abs(right)) > bend)
        # Where the window is far too coarse for the function, an interval can look tame by chance.
        resolved = ~(bend.max(0) > 4 * jnp.abs(g).max(0))
        doubtful = ~((monotone | clear) & resolved | (left == 0) & (right == 0)) & jnp.isfinite(
            rise
        )
        doubtful |= ~jnp.isnan(left) & jnp.isnan(right)  # a root may come before its domain ends
        # Two roots closer than the square root of rounding cannot be told from none.
        doubtful &= steps > 5 * np.sqrt(epsilon())
        leaving = sub.fresh & watch.on_surface & (old.start == 0)
        returned = leaving & (jnp.sign(slope[0]) * jnp.sign(right[0]) < 0)
        doubtful |= returned & (np.arange(INTERVALS) == 0)[:, None]
        chattering = jnp.any(leaving & old.hiding & ((right[0] == 0) | (steps[0] < finest)))

        of_interest = (wanted | doubtful).any(1)
        found, j = of_interest.any(), jnp.argmax(of_interest)
        step = steps[j, 0]
        # A bounce lower than rounding is never seen, and the state would sink through its floor.
        barrier = jnp.where(leaving & (slope[0] * watch.side <= 0), watch.side, old.barrier)
        moved = jnp.argmax(g != 0, 0)
        sunk = (barrier * jnp.take_along_axis(g, moved[None], 0)[0] > 0) & ~returned
        chattering |= jnp.any(sunk & (~found | (moved <= j)))
        blur = jnp.max(jnp.where(wanted[j], step * bend[j] / jnp.abs(rise[j]), 0))
        at_rounding = (step < 70 * np.sqrt(epsilon())) & (blur > 0.1 * old.blur)
        settled = found & ~doubtful[j].any() & ((blur <= finest) | at_rounding | (step < finest))

        share = jnp.where(wanted[j], left[j] / (left[j] - right[j]), 0)
        roots = jnp.where(settled & wanted[j], jnp.minimum(s[j] + step * share, 1), jnp.inf)
        cut = jnp.min(jnp.where(cuts, roots, jnp.inf))
        is_cut = jnp.isfinite(cut)
        fired = jnp.isfinite(roots) & (roots <= cut + 100 * finest)

        def write(log: Array, logged: Array) -> tuple[Array, Array]:
            where = jnp.where(fired, roots, 0)
            states = curve(where)[0][:, : system.size]
            for k in range(len(kinds)):
                entry = packing.pack(Crossing(sub.start + where[k] * sub.length, k, row, states[k]))
                log = lax.dynamic_update_index_in_dim(log, entry, logged, 0)
                logged += fired[k]
            return log, logged

        log, logged = lax.cond(settled, write, lambda *same: same, old.log, old.logged)
        finite = found | ~jnp.isnan(g).any()
        onward = jnp.where(found, j + settled, INTERVALS * finite)
        is_last = (onward == INTERVALS) & (width == 1 - old.start)
        return Search(
            start=jnp.where(is_cut, cut, jnp.where(is_last, 1, s[onward])),
            width=jnp.where(settled, 1, jnp.where(found, step, INTERVALS * width)),
            value=g[onward],
            blur=jnp.where(found & ~settled & (blur > 0), blur, jnp.inf),
            hiding=old.hiding | returned,
            barrier=jnp.where((g[onward] == 0) & ~(leaving & (slope[0] == 0)), barrier, 0),
            fired=fired & is_cut,
            lead=jnp.where(is_cut, jnp.argmin(jnp.where(cuts, roots, jnp.inf)), -1).astype(
                jnp.int32
            ),
            slope=rise[j] / step,
            chattering=chattering,
            finite=finite,
            windows=old.windows + 1,
            log=log,
            logged=logged,
        )

    def proceed(now: Search) -> Array:
        has_room = (now.logged + len(kinds) < len(log)) & (now.windows < MOST_WINDOWS)
        return active & has_room & (now.start < 1) & (now.lead < 0) & now.finite & ~now.chattering

    zero, none = jnp.zeros_like(sub.length), jnp.zeros(len(kinds), bool)
    # A break within rounding of a root must not make the function forget which side it is on.
    arriving = (snap(at_start) == 0) & (jnp.abs(watch.value) <= 100 * blind) & ~watch.on_surface
    value = jnp.where(sub.fresh & ~arriving, snap(at_start), watch.value)
    first = Search(
        zero, zero + 1, value, zero + jnp.inf, none, jnp.where(sub.fresh, 0, watch.side), none,
        jnp.int32(-1), jnp.zeros_like(value), jnp.bool(False), jnp.bool(True), jnp.int32(0),
        log, logged,
    )  # fmt: skip
    return lax.while_loop(proceed, look, first)
