"""Two failures of a trial near a surface, after which the march tries again in another way."""

import jax.numpy as jnp

from jaxforms._base.precision import epsilon
from jaxforms._base.status import Status
from jaxforms._base.trees import select
from jaxforms._base.types import Flag, Scalar
from jaxforms._march.controller import Control, shortest
from jaxforms._march.state import State

_FIRST_OF_SHORTEST = 100  # the length of the next trial, which leaves it room to shrink


def loosened_if(has_no_value: Flag, old: State, stayed: State) -> State:
    """A held branch may have no value past its surface. The same subdomain is then tried unheld."""
    assert old.stance is not None
    sides = old.stance.sides
    stance = old.stance._replace(sides=sides._replace(is_loose=jnp.bool(True)))
    again = stayed._replace(status=old.status, control=old.control, stance=stance)
    return select(has_no_value & ~sides.is_loose & ~sides.is_sliding, again, stayed)


def drained_if_stuck(rtol: Scalar, old: State, stayed: State) -> State:
    """A tank with h' = -sqrt(h) runs dry in a finite time, where no relative accuracy can hold.

    Once the subdomains can get no shorter, what is left of such a component counts as its noise.
    """
    assert old.drained is not None
    left = jnp.abs(old.u) + epsilon() * old.peak
    is_dry = (jnp.abs(old.u) <= rtol * old.peak) & (left > 2 * old.drained)
    goes_on = old.is_running & (stayed.status == Status.BLOW_UP) & is_dry.any()
    again = stayed._replace(
        status=old.status,
        control=Control.starting_with(_FIRST_OF_SHORTEST * shortest(old.elapsed)),
        drained=jnp.where(is_dry, left, old.drained),
    )
    return select(goes_on, again, stayed)
