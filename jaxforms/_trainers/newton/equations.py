"""The collocation equations in the stored data, and their linear systems, for differentiation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from jaxforms._base.precision import epsilon
from jaxforms._base.types import AtPoints, Flag, Scalar, Vector
from jaxforms._problem.subdomain import Subdomain
from jaxforms._problem.system import System
from jaxforms._program.kernels import small_product
from jaxforms._trainers.newton import collocation
from jaxforms._trainers.newton.iteration import Iterate, Limits, iterate
from jaxforms._trainers.newton.linearisation import with_jacobian
from jaxforms._trainers.newton.scheme import Scheme
from jaxforms._trainers.newton.strategy import Strategy, either_way
from jaxforms.forms._ansatz import Data

LinearMap = Callable[[AtPoints], AtPoints]

# The linear systems are solved to this share of rtol, but no closer than so many epsilon.
_SHARE_OF_RTOL, _LEAST_EPSILONS = 0.01, 100
_SMALL_COMPONENT = 1e-4  # of the largest one; a smaller one is solved to the accuracy of that size
_LIMITS = Limits(most=100, grace=30)  # generous, since here the subdomain cannot shrink
# Rounding may stall the iteration short of its goal. It has failed if its last change is over so
# many times the root of that goal, which is half the digits.
_STALL_MARGIN = 10


@dataclass(frozen=True)
class CollocationEquations:
    scheme: Scheme
    strategy: Strategy

    def residual(self, system: System, sub: Subdomain, data: Data) -> Data:
        return collocation.residual(self.scheme, system, sub, self._slopes(data))

    def end_value(self, sub: Subdomain, data: Data) -> Vector:
        return collocation.values(self.scheme, sub, self._slopes(data))[:, -1]

    def solve(
        self, system: System, sub: Subdomain, data: Data, used_jacobian: Flag, rtol: Scalar, b: Data
    ) -> Data:
        K = self._slopes(data)
        if self.strategy.is_full_newton(system):
            change = collocation.full_newton(self.scheme, system, sub, K, b)
        else:
            uses_jacobian = self.strategy.uses_jacobian(system, used_jacobian)
            change = _solve_iteratively(self.scheme, system, sub, K, uses_jacobian, rtol, b)
        return small_product(change, self.scheme.to_legendre)

    def _slopes(self, data: Data) -> AtPoints:
        return small_product(data, self.scheme.from_legendre)


def _solve_iteratively(
    scheme: Scheme,
    system: System,
    sub: Subdomain,
    K: AtPoints,
    uses_jacobian: Flag | bool,
    rtol: Scalar,
    b: AtPoints,
) -> AtPoints:
    """x with (dR/dK) x = b, by the iteration that trained the subdomain, or by its transpose."""
    accuracy = jnp.maximum(_SHARE_OF_RTOL * rtol, _LEAST_EPSILONS * epsilon())

    def solve(matvec: LinearMap, b: AtPoints, transposed: bool) -> AtPoints:
        def refined(uses_jacobian: bool) -> AtPoints:
            if not uses_jacobian:
                return _refine(matvec, lambda R: R, b, accuracy)
            correction = _newton_correction(scheme, system, sub, K)
            return _refine(matvec, _flip(correction, b) if transposed else correction, b, accuracy)

        return either_way(uses_jacobian, refined)

    _, derivative = jax.linearize(partial(collocation.residual, scheme, system, sub), K)
    return lax.custom_linear_solve(
        derivative, b, partial(solve, transposed=False), partial(solve, transposed=True)
    )


def _newton_correction(scheme: Scheme, system: System, sub: Subdomain, K: AtPoints) -> LinearMap:
    U = collocation.values(scheme, sub, K)
    size = jnp.abs(U).max(1)
    size = jnp.where(size > 0, size, jnp.where(size.max() > 0, size.max(), 1))
    return with_jacobian(scheme, system, sub, K, U, size).correction


def _flip(linear: LinearMap, like: AtPoints) -> LinearMap:
    transposed = jax.linear_transpose(linear, like)
    return lambda x: transposed(x)[0]


def _refine(matvec: LinearMap, correction: LinearMap, b: AtPoints, accuracy: Scalar) -> AtPoints:
    """Iterative refinement, x -= correction(matvec(x) - b). It gives NaN if it fails."""

    def step(old: Iterate) -> Iterate:
        x = old.K - correction(matvec(old.K) - b)
        return Iterate(K=x, U=x, R=b)

    def negligible(x: AtPoints) -> Vector:
        size = jnp.abs(x).max(1)
        return accuracy * (size + _SMALL_COMPONENT * size.max()) + jnp.finfo(x.dtype).tiny

    it = iterate(step, Iterate(K=0 * b, U=0 * b, R=b), negligible, _LIMITS)
    has_settled = it.change * accuracy < _STALL_MARGIN * jnp.sqrt(accuracy)
    return jnp.where(has_settled, it.at.K, jnp.nan)
