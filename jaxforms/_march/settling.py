"""Choosing modes of which each may depend on others, as in nested switches."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.capacity import SETTLING_PASSES
from jaxforms._base.types import Flag, Integer


class _Pass(NamedTuple):
    modes: Array
    is_stable: Flag
    count: Integer


def until_settled(choose: Callable[[Array], Array], modes: Array) -> Array:
    """The modes that `choose` asks for while they themselves are held."""

    def again(last: _Pass) -> _Pass:
        modes = choose(last.modes)
        is_stable = jnp.array_equal(modes, last.modes, equal_nan=True)
        return _Pass(modes=modes, is_stable=is_stable, count=last.count + 1)

    first = _Pass(modes=modes, is_stable=jnp.bool(False), count=jnp.int32(0))
    proceed = lambda last: ~last.is_stable & (last.count < SETTLING_PASSES)
    return lax.while_loop(proceed, again, first).modes
