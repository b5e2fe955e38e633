"""The collocation equations G(t_i, u0 + h (K A')_i, K_i) = 0, and their iteration."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.precision import epsilon
from jaxforms._program.kernels import short_sum, small_product
from jaxforms.subdomain import Subdomain
from jaxforms.system import System
from jaxforms.trainers.linear import factorise
from jaxforms.trainers.scheme import Scheme

Map = Callable[[Array], Array]


def values(scheme: Scheme, sub: Subdomain, K: Array) -> Array:
    """The form at the points, shape (states, points)."""
    return sub.u0[:, None] + sub.h * small_product(K, scheme.to_values)


def residual(scheme: Scheme, system: System, sub: Subdomain, K: Array) -> Array:
    return system.G(sub.times(scheme.nodes), values(scheme, sub, K), K)


class Linearisation(NamedTuple):
    """An approximation of how the residual depends on K."""

    correct: Map  # from a residual at the points to the change of K that removes it
    error: Map  # from a residual at the probes to the size of the error in u that it stands for
    rate: Array  # about h times the largest eigenvalue of df/du


def without_jacobian(scheme: Scheme, sub: Subdomain) -> Linearisation:
    """Taking dG/du as zero makes Newton's method the fixed-point iteration K = f(t, u)."""
    gain = sub.length * _gain(scheme)
    return Linearisation(lambda R: R, lambda r: gain * jnp.abs(r), jnp.zeros_like(sub.length))


def with_jacobian(
    scheme: Scheme, system: System, sub: Subdomain, K: Array, U: Array, size: Array
) -> Linearisation:
    """One Jacobian, from the middle of the subdomain, stands for all points."""
    middle, lanes = len(scheme.nodes) // 2, len(scheme.eigenvalues)
    M, J = system.jacobians(sub.times(scheme.nodes[middle]), U[:, middle], K[:, middle])
    # The slope of a root at zero is infinite, yet the iteration may do without it.
    hJ = sub.h * jnp.where(jnp.isfinite(J), J, 0)
    solve = factorise(M, hJ, scheme.eigenvalues, size)

    def correct(R: Array) -> Array:
        return small_product(solve(small_product(R, scheme.to_modes)), scheme.from_modes)

    def error(r: Array) -> Array:
        # (M + h lambda J)^-1 r is the slope's error where the problem is not stiff, and
        # tends to the value's error over h lambda where it is stiff or algebraic.
        groups = jnp.split(r, r.shape[1] // lanes, 1)
        modes = [jnp.abs(solve(jnp.concatenate([z, jnp.zeros_like(z)], 1))) for z in groups]
        moduli = [x[:, :lanes] + x[:, lanes:] for x in modes]
        return sub.length * _gain(scheme) * jnp.concatenate(moduli, 1)

    # Products J_ij J_ji do not depend on the units of the components.
    return Linearisation(correct, error, jnp.sqrt(short_sum(jnp.abs(hJ * hJ.T), 1).max()))


def _gain(scheme: Scheme) -> float:
    return float(abs(scheme.eigenvalues).mean())


class Iteration(NamedTuple):
    K: Array
    U: Array
    R: Array  # the residual before the last correction
    change: Array  # of U in the last correction, in units of what is negligible
    contraction: Array
    count: Array

    @property
    def converged(self) -> Array:
        """Whether the corrections still to come are negligible."""
        return self.change * jnp.clip(2 * self.contraction, 0.1, 1) <= 1


def iterate(
    K: Array,
    U: Array,
    step: Callable[[Array, Array], tuple[Array, Array, Array]],
    negligible: Map,
    limit: int,
    grace: int,
) -> Iteration:
    """Repeat `K, U, R = step(K, U)`. After `grace` steps, give up unless it is contracting."""

    def proceed(it: Iteration) -> Array:
        hopeful = (it.count < grace) | (it.contraction < 1)
        return ~it.converged & (it.count < limit) & hopeful & jnp.isfinite(it.change)

    def improve(it: Iteration) -> Iteration:
        K, U, R = step(it.K, it.U)
        change = jnp.sum(short_sum(jnp.abs(U - it.U), 1) / (U.shape[1] * negligible(U)))
        contraction = jnp.where(it.count == 0, 1, change / it.change)
        return Iteration(K, U, R, change, contraction, it.count + 1)

    one = jnp.ones((), K.dtype)
    return lax.while_loop(
        proceed, improve, Iteration(K, U, jnp.zeros_like(K), 2 * one, one, jnp.int32(0))
    )


def solve_exactly(equations: Map, K: Array, R: Array) -> Array:
    """The correction of full Newton, from the Jacobian of all points together."""
    jacobian = jax.jacfwd(equations)(K).reshape(K.size, K.size)
    return jnp.linalg.solve(jacobian, R.ravel()).reshape(K.shape)


def solve_linearised(
    scheme: Scheme,
    system: System,
    sub: Subdomain,
    K: Array,
    stiff: Array | bool,
    rtol: Array,
    b: Array,
) -> Array:
    """x with (d residual / dK) x = b, as a linear map that JAX can transpose."""
    _, derivative = jax.linearize(lambda K: residual(scheme, system, sub, K), K)
    accuracy = jnp.maximum(0.01 * rtol, 100 * epsilon())

    def negligible(x: Array) -> Array:
        size = jnp.abs(x).max(1)
        return accuracy * (size + 1e-4 * size.max()) + jnp.finfo(x.dtype).tiny

    def solver(transposed: bool) -> Callable[[Map, Array], Array]:
        def refine(matvec: Map, b: Array, correct: Map) -> Array:
            def step(x: Array, _: Array) -> tuple[Array, Array, Array]:
                x = x - correct(matvec(x) - b)
                return x, x, b

            it = iterate(0 * b, 0 * b, step, negligible, limit=100, grace=30)
            # Rounding may stall it short of the goal; a real failure must not pass for a result.
            return jnp.where(it.change * accuracy < 1e3 * jnp.sqrt(accuracy) * 1e-2, it.K, jnp.nan)

        def by_newton(matvec: Map, b: Array) -> Array:
            U = values(scheme, sub, K)
            size = jnp.abs(U).max(1)
            size = jnp.where(size > 0, size, jnp.where(size.max() > 0, size.max(), 1))
            correct = with_jacobian(scheme, system, sub, K, U, size).correct
            flipped = jax.linear_transpose(correct, b)
            return refine(matvec, b, (lambda R: flipped(R)[0]) if transposed else correct)

        return lambda matvec, b: choose(
            stiff, lambda: by_newton(matvec, b), lambda: refine(matvec, b, lambda R: R)
        )

    return lax.custom_linear_solve(derivative, b, solver(False), solver(True))


def choose(
    condition: Array | bool, if_true: Callable[[], Array], if_false: Callable[[], Array]
) -> Array:
    """`lax.cond`, which traces only one branch if the condition is a Python bool."""
    if isinstance(condition, bool):
        return if_true() if condition else if_false()
    return lax.cond(condition, if_true, if_false)
