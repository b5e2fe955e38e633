"""Where the march stands among the surfaces."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool

from jaxforms._base.types import Flag, Integer, Scalar
from jaxforms._march.tape import NO_EVENT
from jaxforms._problem.sliding import NOT_SLIDING, BothSides, Sides

# The switches chatter after so many rapid ones in a row, and so many more for each surface.
_MOST_RAPID, _RAPID_PER_SURFACE = 20, 8

EntryFlags = Bool[Array, "entries"]


class Exit(NamedTuple):
    """How a subdomain left its modes."""

    guard: Integer  # that reached zero, or NO_EVENT
    rises: Flag  # through the upper bound
    is_return: Flag  # straight back through the surface that was just crossed
    is_faint: Flag  # hardly faster than its noise

    @property
    def occurred(self) -> Flag:
        return self.guard != NO_EVENT


class Stance(NamedTuple):
    sides: Sides
    x: BothSides  # at the end of the last subdomain, before anything changed there
    exit: Exit  # of that subdomain
    crossed: EntryFlags  # the surfaces of the last switch, until the solution has gone on
    along: EntryFlags  # those on which it slides; several sites may spell one surface
    last_switch: Scalar  # in elapsed time
    rapid_switches: Integer  # in a row

    @property
    def is_chattering(self) -> Flag:
        return self.rapid_switches >= _MOST_RAPID + _RAPID_PER_SURFACE * len(self.along)

    @property
    def meets_second_surface(self) -> Flag:
        return self.sides.is_sliding & self.exit.is_return & ~self.exit.is_faint


def no_exit() -> Exit:
    no = jnp.bool(False)
    return Exit(guard=jnp.int32(NO_EVENT), rises=no, is_return=no, is_faint=no)


def first_stance(entries: int) -> Stance:
    unknown, none = jnp.full((2, entries), jnp.nan, float), jnp.zeros(entries, bool)
    return Stance(
        sides=Sides(modes=unknown, entry=jnp.int32(NOT_SLIDING), is_loose=jnp.bool(False)),
        x=unknown,
        exit=no_exit(),
        crossed=none,
        along=none,
        last_switch=jnp.zeros(()),
        rapid_switches=jnp.int32(0),
    )
