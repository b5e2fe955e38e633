"""Which large arrays of comparisons make only kinks, as those of an upwind scheme do.

`where(v > 0, v * a, v * b)` has no jump, since its two branches meet where v = 0. This is tried
once, on a sample of the entries. Another switch may hide a jump, so the samples have states of many
sizes, and the other modes at random.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxforms._base.generic import generic_numbers
from jaxforms._base.precision import epsilon
from jaxforms._base.types import Flag, Integer, Tree, Vector
from jaxforms._program.capture import Captured
from jaxforms._program.switches.samples import SIZES, with_generic_numbers
from jaxforms._program.tracers import outside_traces

_SAMPLES = 32  # entries of each array, each at a point of its own
_NEWTON_STEPS = 12
_SEED = 1000


def only_kinks(
    equation: Captured, surfaces: Captured, shapes: tuple[Any, ...], wide: Sequence[range]
) -> frozenset[int]:
    """The positions in `wide` of the entries whose branches differ, yet meet on their surface.

    Both functions take arguments of these `shapes`: t, the states, the args and both modes.
    """
    entries = np.array([np.linspace(x[0], x[-1], _SAMPLES).round() for x in wide], np.int32)
    *at, numbers, timed, sides = shapes
    modes = [np.sign(generic_numbers((*entries.shape, *x.shape), _SEED)) for x in (timed, sides)]
    modes[1][..., np.concatenate(wide)] = np.nan  # A limiter needs these to agree with each other.
    sizes = np.resize(SIZES, entries.shape).astype(sides.dtype)
    kinks, jumps = np.zeros((2, len(wide)), bool)
    # Networks need weights of both signs to reach their surfaces, and a density must be positive.
    for change in np.positive, np.abs:
        points = [change(generic_numbers((*x.shape, *entries.shape), _SEED)) * sizes for x in at]
        samples = entries, [np.moveaxis(x, (-2, -1), (0, 1)) for x in points], modes
        with outside_traces():
            found = _try_all(*with_generic_numbers(change, (equation, surfaces), numbers), samples)
        kinks, jumps = (
            kinks | np.any(np.asarray(found[0]), 1),
            jumps | np.any(np.asarray(found[1]), 1),
        )
    return frozenset(np.flatnonzero(kinks & ~jumps).tolist())


@jax.jit
def _try_all(
    equation: Captured, surfaces: Captured, args: Tree, samples: Tree
) -> tuple[Array, Array]:
    one = partial(_try, equation, surfaces, args)
    return lax.map(lambda site: lax.map(lambda own: one(*own), site), samples)


def _try(
    equation: Captured,
    surfaces: Captured,
    args: Tree,
    entry: Integer,
    point: list[Array],
    modes: list[Array],
) -> tuple[Flag, Flag]:
    """Whether this entry shows a kink, and whether it shows a jump."""
    timed, sides = modes

    def x(point: list[Array]) -> Array:
        return surfaces(*point, args, timed, sides).x[entry]

    def gap(point: list[Array]) -> Vector:
        above, below = (equation(*point, args, timed, sides.at[entry].set(m)) for m in (1, -1))
        return jnp.abs(above - below).max()

    # Newton's method along one generic line.
    line = [generic_numbers(z.shape, _SEED + 2 + k) for k, z in enumerate(point)]

    def closer(_: Integer, point: list[Array]) -> list[Array]:
        value, slope = jax.jvp(x, (point,), (line,))
        return [
            z - jnp.where(value == 0, 0, value / slope) * dz
            for z, dz in zip(point, line, strict=True)
        ]

    root, small = lax.fori_loop(0, _NEWTON_STEPS, closer, point), epsilon() ** 0.5
    is_reached, off, on = jnp.abs(x(root)) <= small * jnp.abs(x(point)), gap(point), gap(root)
    # Rounding at the size of the equation's terms is no jump.
    meets = on <= small * (off + jnp.abs(equation(*root, args, timed, sides)).max())
    return is_reached & meets & (off > 0), is_reached & ~meets & jnp.isfinite(on + off)
