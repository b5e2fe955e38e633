"""The collocation equations of one subdomain, in the slopes K at the Radau points c_i.

U = u0 + h K A',    R_i = G(t0 + c_i h, U_i, K_i) = 0.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxforms._base.types import AtPoints
from jaxforms._problem.subdomain import Subdomain
from jaxforms._problem.system import System
from jaxforms._program.kernels import small_product
from jaxforms._trainers.newton.scheme import Scheme

AtChecks = Float[Array, "states checks"]


def values(scheme: Scheme, sub: Subdomain, K: AtPoints) -> AtPoints:
    return sub.u0[:, None] + sub.h * small_product(K, scheme.to_values)


def residual(scheme: Scheme, system: System, sub: Subdomain, K: AtPoints) -> AtPoints:
    return system.G(sub.times(scheme.nodes), values(scheme, sub, K), K)


def at_checks(
    scheme: Scheme, sub: Subdomain, K: AtPoints
) -> tuple[Float[Array, "checks"], AtChecks, AtChecks]:
    """The elapsed time, u and u' at the check points, which lie between the Radau points."""
    elapsed = sub.start + scheme.checks * sub.length
    u = sub.u0[:, None] + sub.h * small_product(K, scheme.to_check_values)
    return elapsed, u, small_product(K, scheme.to_check_slopes)


def full_newton(
    scheme: Scheme, system: System, sub: Subdomain, K: AtPoints, R: AtPoints
) -> AtPoints:
    """(dR/dK)^-1 R, from the exact Jacobian of all points together."""
    jacobian = jax.jacfwd(lambda K: residual(scheme, system, sub, K))(K)
    return jnp.linalg.solve(jacobian.reshape(K.size, K.size), R.ravel()).reshape(K.shape)
