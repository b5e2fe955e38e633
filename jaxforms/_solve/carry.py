"""The state of a march as it waits between two compiled chunks.

Two vectors cross the boundary of a compiled call much faster than forty small arrays.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Integer
from jaxforms._march.state import State

BEGIN, RESUME, SKIP = range(3)  # what the next chunk does with a member


class Carry(NamedTuple):
    floats: Float[Array, "*members floats"]
    integers: Int[Array, "*members integers"]  # what to do, then the state's integers and flags

    @property
    def action(self) -> Integer:
        return self.integers[0]

    def skipping_after(self, count: int) -> Carry:
        """For a known block, of which only the first `count` members are real."""
        integers = np.array(self.integers)
        integers[count:, 0] = SKIP
        return self._replace(integers=integers)


def pack(state: State) -> Carry:
    leaves = jax.tree.leaves(state)
    floats = [x.ravel().astype(real_dtype()) for x in leaves if _is_float(x)]
    integers = [x.ravel().astype(jnp.int32) for x in leaves if not _is_float(x)]
    return Carry(
        floats=jnp.concatenate(floats),
        integers=jnp.concatenate([jnp.full(1, RESUME, jnp.int32), *integers]),
    )


def unpack(carry: Carry, like: State) -> State:
    rest = {True: carry.floats, False: carry.integers[1:]}

    def take(leaf: Array) -> Array:
        own, rest[_is_float(leaf)] = jnp.split(rest[_is_float(leaf)], [leaf.size])
        return own.reshape(leaf.shape).astype(leaf.dtype)

    return jax.tree.map(take, like)


def _is_float(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating)
