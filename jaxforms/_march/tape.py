"""What a march that is being differentiated keeps of each subdomain, beside its row."""

from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Flag, Integer, Scalar, Vector
from jaxforms._inputs.packing import Packing
from jaxforms._problem.sliding import Sides
from jaxforms._problem.system import EventFlags, Signature
from jaxforms._program.switches.findings import Modes

NO_EVENT = -1


class NextSwitch(NamedTuple):
    """The end of the current phase, which is a stop that was found on the way."""

    elapsed: Scalar
    is_next: Flag  # whether it comes before the next of the other stops
    first: Scalar  # the elapsed times that the equation may see in this phase
    last: Scalar


class Held(NamedTuple):
    """The phase in which a subdomain lies."""

    modes: Modes
    guard: Integer  # whose root ends it
    switch: NextSwitch


class Decisions(NamedTuple):
    """What the march decided on a subdomain. Differentiation takes these as fixed."""

    stop: Integer  # the next one
    aimed: Flag  # its length was chosen to end on that stop
    arrived: Flag  # and no event ended it earlier
    instant: Flag  # it ended where it began, however that moves
    fresh: Flag  # it followed a restart
    used_jacobian: Flag
    stiffness: Scalar  # h times the largest eigenvalue of that Jacobian; 0 without one
    cause: Integer  # whose root ended it, counting events and then guards; or NO_EVENT
    fired: EventFlags  # the events that acted at its end
    held: Held | None  # None without timed switches
    sides: Sides | None  # None without surfaces


class Tape(NamedTuple):
    end: Scalar  # in elapsed time
    u_next: Vector  # the state handed on, after any reset
    du0: Vector  # the slope at the start; empty for an explicit problem
    decisions: Decisions


@lru_cache(maxsize=256)
def tape_packing(signature: Signature, modes: int, surfaces: int) -> Packing:
    def shaped(*shape: int, dtype: type | None = None) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype or real_dtype())

    flag, integer, states = shaped(dtype=bool), shaped(dtype=np.int32), signature.state.size
    switch = NextSwitch(elapsed=shaped(), is_next=flag, first=shaped(), last=shaped())
    decisions = Decisions(
        stop=integer,
        aimed=flag,
        arrived=flag,
        instant=flag,
        fresh=flag,
        used_jacobian=flag,
        stiffness=shaped(),
        cause=integer,
        fired=shaped(len(signature.events), dtype=bool),
        held=Held(modes=shaped(modes), guard=integer, switch=switch) if modes else None,
        sides=Sides(modes=shaped(2, surfaces), entry=integer, is_loose=flag) if surfaces else None,
    )
    du0 = shaped(0 if signature.explicit else states)
    return Packing.of(Tape(end=shaped(), u_next=shaped(states), du0=du0, decisions=decisions))
