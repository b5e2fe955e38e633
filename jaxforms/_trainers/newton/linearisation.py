"""Approximations of how the residual R depends on the slopes K, with or without a Jacobian."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from jaxforms._base.precision import epsilon
from jaxforms._base.types import AtPoints, Matrix, Scalar, Vector
from jaxforms._problem.subdomain import Subdomain
from jaxforms._problem.system import System
from jaxforms._program.kernels import short_sum, small_product
from jaxforms._trainers.newton.collocation import AtChecks
from jaxforms._trainers.newton.linear import solver_for
from jaxforms._trainers.newton.scheme import Scheme

_TYPICAL_SHIFT = 0.1  # about the size of the eigenvalues of A


class Linearisation(NamedTuple):
    correction: Callable[[AtPoints], AtPoints]  # the change of K that changes R by so much
    error: Callable[[AtChecks], Vector]  # the error in u that a residual between the points means
    stiffness: Scalar  # about h times the largest eigenvalue of df/du


def without_jacobian(scheme: Scheme, sub: Subdomain) -> Linearisation:
    """Taking dG/du as zero makes Newton's method the fixed-point iteration K = f(t, U)."""
    gain = sub.length * scheme.mean_shift
    return Linearisation(
        correction=lambda R: R,
        error=lambda r: (gain * jnp.abs(r)).max(1),
        stiffness=jnp.zeros_like(sub.length),
    )


def with_jacobian(
    scheme: Scheme, system: System, sub: Subdomain, K: AtPoints, U: AtPoints, size: Vector
) -> Linearisation:
    """One Jacobian, from the middle of the subdomain, stands for all points."""
    middle, shifts = len(scheme.nodes) // 2, len(scheme.shifts)
    M, J = system.jacobians(sub.times(scheme.nodes[middle]), U[:, middle], K[:, middle])
    # The slope of a root at zero is infinite, yet the iteration may do without it.
    hJ = sub.h * jnp.where(jnp.isfinite(J), J, 0)
    solve = _shifted_solve(scheme, M, hJ, size[: system.size])

    def correction(R: AtPoints) -> AtPoints:
        return small_product(solve(small_product(R, scheme.to_modes)), scheme.from_modes)

    def error(r: AtChecks) -> Vector:
        # (M + lambda h J)^-1 r is the slope's error where the problem is not stiff, and tends to
        # the value's error over lambda h where it is stiff or algebraic. Any shift will do, so
        # each check point is given its own, and one solve serves as many as there are shifts.
        groups = jnp.split(r, r.shape[1] // shifts, 1)
        parts = [jnp.abs(solve(jnp.concatenate([z, jnp.zeros_like(z)], 1))) for z in groups]
        moduli = jnp.concatenate([x[:, :shifts] + x[:, shifts:] for x in parts], 1)
        return (sub.length * scheme.mean_shift * moduli).max(1)

    # The products J_ij J_ji do not depend on the units of the components.
    stiffness = jnp.sqrt(short_sum(jnp.abs(hJ * hJ.T), 1).max())
    return Linearisation(correction=correction, error=error, stiffness=stiffness)


def _shifted_solve(
    scheme: Scheme, M: Matrix, hJ: Matrix, size: Vector
) -> Callable[[AtPoints], AtPoints]:
    """The map z -> (M + lambda h J)^-1 z, for all shifts and for each copy of the system.

    Rows are weighted by the `size` of the states that they hold, so that pivoting does not
    depend on units and a large component cannot swamp a tiny one with its rounding.
    """
    least_size = epsilon() ** 3  # its square must not underflow
    size = jnp.clip(size / size.max(), least_size, 1)
    weight = 1 / short_sum((jnp.abs(M) + _TYPICAL_SHIFT * jnp.abs(hJ)) * size, 1)[:, None]
    solver = solver_for(len(M))
    factors = solver.factorise(weight * M, weight * hJ, scheme.shifts)

    def solve(z: AtPoints) -> AtPoints:
        return solver.solve(factors, weight * z.reshape(-1, len(M), z.shape[1])).reshape(z.shape)

    return solve
