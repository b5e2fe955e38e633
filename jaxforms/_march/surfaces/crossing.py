"""The modes with which the march goes on after a restart.

At an exit the modes step across their surface. If the next subdomain comes straight back, both
sides point at the surface, and the solution slides along it. It leaves when its share reaches 0 or
1. Any change may make other arguments jump, which then *settle* in the modes that they ask for.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon, real_dtype
from jaxforms._base.trees import leaves_at, select, with_leaves
from jaxforms._base.types import Flag, Integer
from jaxforms._march.settling import until_settled
from jaxforms._march.surfaces.guards import Moment, reach, share_slack
from jaxforms._march.surfaces.stance import Stance, no_exit
from jaxforms._problem.sliding import FAR, NEAR, NOT_SLIDING, BothSides
from jaxforms._problem.system import System

_PROBE_SEED, _PROBES = 20, 3
_PARALLEL_EPSILONS = 1e3
_SAME_ROUNDINGS = 16  # two sites are on one surface if so many are all that lies between them


def after_exit(system: System, old: Stance, at: Moment) -> Stance:
    """The stance on the other side of the exit that ended the last subdomain, if one did."""
    system = replace(system, sides=old.sides)
    leaves_surface = old.exit.guard == old.sides.modes.size
    new = select(
        leaves_surface,
        on_one_side(old, jnp.where(system.share(*at) > 0.5, FAR, NEAR)),
        _crossed(system, old, at),
    )
    return select(old.exit.occurred, new, old)._replace(exit=no_exit())


def on_one_side(old: Stance, side: Integer | int) -> Stance:
    """Without sliding."""
    both = lambda x: jnp.stack([x[side]] * 2)
    sides = old.sides._replace(modes=both(old.sides.modes), entry=jnp.int32(NOT_SLIDING))
    none = jnp.zeros_like(old.along)
    return old._replace(sides=sides, x=both(old.x), crossed=none, along=none)


def _crossed(system: System, old: Stance, at: Moment) -> Stance:
    """Both sides step across. Where sliding begins only the far one does."""
    reading, sides, exit = system.surfaces(*at), old.sides, old.exit
    steps, rises = _on_same_surface(system, at, exit.guard, exit.rises)
    begins = exit.is_return & ~sides.is_sliding
    steps &= ~old.along & (~begins | (np.arange(2) == FAR))[:, None]
    beyond = jnp.where(rises, reading.above, reading.below)
    if system.switches.resting:  # A surface's own branch comes first, and may hold the solution.
        has_branch = steps[:, np.array(system.switches.resting)].any()
        arrives = has_branch & ~begins & (sides.modes.ravel()[exit.guard] != 0)
        beyond = jnp.where(arrives & (reading.is_sign == 1), 0, beyond)
    modes = jnp.where(steps, beyond, sides.modes)
    entry = jnp.where(begins, exit.guard % len(old.along), sides.entry)
    return old._replace(
        sides=sides._replace(modes=modes, entry=entry),
        crossed=steps.any(0) & ~begins,
        along=jnp.where(begins, steps[FAR], old.along),
    )


def _on_same_surface(
    system: System, at: Moment, guard: Integer, rises: Flag
) -> tuple[Bool[Array, "2 entries"], Bool[Array, "2 entries"]]:
    """The entries that leave their bounds with this `guard`, and which of them rise.

    They spell the same surface, as v > 0 and sign(v) do: they stay in proportion however the point
    and the parameters change. Surfaces that merely coincide are crossed one at a time.
    """
    reading, slopes = system.surfaces(*at), _generic_slopes(system, at)
    pick = lambda x: x.reshape(*x.shape[:-2], -1)[..., guard]
    own = pick(slopes)[:, None, None]
    ratio = (slopes * own).sum(0) / (own**2).sum()
    mismatch = jnp.abs(slopes - ratio * own).sum(0)
    is_parallel = mismatch < _PARALLEL_EPSILONS * epsilon() * jnp.abs(slopes).sum(0)

    is_own = np.arange(reading.x.size).reshape(reading.x.shape) == guard
    also_rises = jnp.where(is_own, rises, (ratio > 0) == rises)
    gap = jnp.where(also_rises, reading.upper, reading.lower) - reading.x
    slack = _SAME_ROUNDINGS * (jnp.abs(ratio * pick(gap)) + epsilon() * reading.size)
    return is_own | (is_parallel & (jnp.abs(gap) <= slack)), also_rises


def _generic_slopes(system: System, at: Moment) -> Float[Array, "probes 2 entries"]:
    """Of x, along generic changes of the point and of all parameters."""
    surfaces = system.switches.surfaces
    assert surfaces is not None
    given = at, system.args, surfaces.consts
    leaves = jax.tree.leaves(given)
    varied = leaves_at(given, (i for i, x in enumerate(leaves) if x.dtype == real_dtype()))

    def x(varied: dict[int, Array]) -> BothSides:
        at, args, consts = with_leaves(given, varied)
        switches = replace(system.switches, surfaces=replace(surfaces, consts=consts))
        functions = system.functions._replace(switches=switches)
        return replace(system, args=args, functions=functions).surfaces(*at).x

    changes = {i: generic_numbers((_PROBES, *z.shape), _PROBE_SEED + i) for i, z in varied.items()}
    return jax.vmap(lambda change: jax.jvp(x, (varied,), (change,))[1])(changes)


def settled(system: System, old: Stance, at: Moment, blur: Moment) -> Stance:
    """With new modes where x has jumped by more than a `blur` of the point accounts for."""
    given = old.sides

    def holding(modes: BothSides) -> System:
        return replace(system, sides=given._replace(modes=modes))

    def settle(modes: BothSides) -> BothSides:
        reading = holding(modes).surfaces(*at)
        slack = _SAME_ROUNDINGS * epsilon() * reading.size + reach(holding(modes), at, blur)
        has_vanished = (reading.x == 0) & (old.x != 0)
        is_kept = (jnp.abs(reading.x - old.x) <= slack) & ~has_vanished & ~jnp.isnan(given.modes)
        return jnp.where(is_kept, given.modes, reading.natural)

    modes = until_settled(settle, given.modes)
    return old._replace(sides=given._replace(modes=modes), x=holding(modes).surfaces(*at).x)


def can_slide(system: System, stance: Stance, at: Moment) -> Flag:
    """True also where the solution does not slide."""
    share = replace(system, sides=stance.sides).share(*at)
    return jnp.minimum(share, 1 - share) >= -share_slack() / 2
