"""Which iteration solves a system's collocation equations."""

from collections.abc import Callable
from typing import NamedTuple

from jax import lax

from jaxforms._base.capacity import MOST_DENSE_STATES
from jaxforms._base.types import Flag, Tree
from jaxforms._problem.system import System
from jaxforms._trainers.newton.iteration import Limits

# On a fixed partition a subdomain cannot shrink, so more is spent on making it converge: small
# systems always have a Jacobian, and the smallest get full Newton.
_FIXED_JACOBIAN_STATES = 100
_FULL_NEWTON_UNKNOWNS = 200
_FIXED_LIMITS = Limits(most=100, grace=50)
# Otherwise a shorter subdomain is cheaper than more iterations. The fixed point may grow for a
# while before it contracts, as the terms of an exponential series do.
_NEWTON_LIMITS, _FIXED_POINT_LIMITS = Limits(most=14, grace=3), Limits(most=26, grace=10)


class Strategy(NamedTuple):
    points: int
    adaptive: bool

    def uses_jacobian(self, system: System, stiff: Flag) -> Flag | bool:
        """A Python bool where it does not depend on how `stiff` the problem has been."""
        if not system.explicit:
            return True
        if system.size > MOST_DENSE_STATES:
            return False
        return stiff if self.adaptive or system.size > _FIXED_JACOBIAN_STATES else True

    def is_full_newton(self, system: System) -> bool:
        return not self.adaptive and system.size * self.points <= _FULL_NEWTON_UNKNOWNS

    def limits(self, uses_jacobian: bool) -> Limits:
        if not self.adaptive:
            return _FIXED_LIMITS
        return _NEWTON_LIMITS if uses_jacobian else _FIXED_POINT_LIMITS


def either_way(condition: Flag | bool, function: Callable[[bool], Tree]) -> Tree:
    """`function(condition)` with a Python bool. Both ways are traced only if need be."""
    if isinstance(condition, bool):
        return function(condition)
    return lax.cond(condition, lambda: function(True), lambda: function(False))
