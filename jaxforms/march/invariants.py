"""Holding invariants by projection at the edges."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.precision import epsilon
from jaxforms._program.kernels import short_sum
from jaxforms.system import System


def project(system: System, u: Array, targets: Array, scale: Array) -> tuple[Array, Array]:
    """The nearest state with the `targets` as invariants, and how far `u` drifted.

    Both are measured in units of `scale`, the error allowed in each component.
    """
    state, scale = u[: system.size], scale[: system.size]
    gradients = jax.jacrev(system.invariants)(state)
    gradients = jnp.where(jnp.isfinite(gradients), gradients, 0)
    rounding = epsilon() * (jnp.abs(targets) + short_sum(jnp.abs(gradients * state), 1))
    normals = gradients * scale
    lengths = jnp.abs(normals).max(1)
    weights = jnp.where(lengths > 0, 1 / lengths, 0)
    normals *= weights[:, None]

    # Gram-Schmidt, since a call to LAPACK would cost more than the subdomain. `moves[k]` removes
    # a unit defect of invariant k and keeps the earlier ones; a dependent invariant gets none.
    moves: list[Array] = []
    for normal in normals:
        free = normal
        for earlier in moves * 2:
            free = free - earlier * (earlier * free).sum() / jnp.maximum(
                (earlier**2).sum(), epsilon()
            )
        square = (free**2).sum()
        moves.append(jnp.where(square > epsilon() ** 0.75, free / square, 0))

    def defects(state: Array) -> Array:
        defect = system.invariants(state) - targets
        return jnp.where(jnp.abs(defect) <= 2 * rounding, 0, defect) * weights

    def correct(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, state, defect = carry
        shift = jnp.zeros_like(state)
        for k, move in enumerate(moves):
            needed = defect[k] - (normals[k] * shift).sum()
            # Nearly dependent invariants must not move the state by more than its error.
            shift += jnp.where(jnp.abs(needed * move).max() < 100, needed * move, 0)
        state -= scale * shift
        return count + 1, state, defects(state)

    first = defects(state)
    _, state, _ = lax.while_loop(
        lambda c: (c[0] < 8) & jnp.any(c[2] != 0), correct, (0, state, first)
    )
    drift = jnp.max(jnp.abs(first) / jnp.maximum(short_sum(jnp.abs(normals), 1), 1))
    return jnp.concatenate([state, u[system.size :]]), drift
