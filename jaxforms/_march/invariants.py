"""Holding invariants by projection at the edges."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.precision import epsilon
from jaxforms._base.types import Flag, Scalar, Vector
from jaxforms._problem.system import System
from jaxforms._program.kernels import short_sum

PerInvariant = Float[Array, "invariants"]

# An invariant is false once its drifts, less an allowance on each subdomain, add up to so much.
_DRIFT_ALLOWANCE, _MOST_DRIFT = 0.5, 10  # tolerances
_MOST_MOVE = 100  # tolerances; nearly dependent invariants would ask for more than any error
_MOST_CORRECTIONS = 8
_DEPENDENT_POWER = 0.75  # a normal whose square shrinks under epsilon to this power adds nothing
_ROUNDING_ULPS = 2


class Invariants(NamedTuple):
    values: PerInvariant  # to hold
    drift: Scalar  # from them so far, in tolerances

    @property
    def are_false(self) -> Flag:
        return ~(self.drift <= _MOST_DRIFT)


def project(
    system: System, u: Vector, held: Invariants, scale: Vector
) -> tuple[Vector, Invariants]:
    """The nearest state that has the `held` invariants, and those with the drift of `u` added.

    Distances are measured in units of `scale`, the error allowed in each component.
    """
    state, scale = u[: system.size], scale[: system.size]
    gradients = jax.jacrev(system.invariants)(state)
    gradients = jnp.where(jnp.isfinite(gradients), gradients, 0)
    rounding = epsilon() * (jnp.abs(held.values) + short_sum(jnp.abs(gradients * state), 1))
    lengths = jnp.abs(gradients * scale).max(1)
    weights = jnp.where(lengths > 0, 1 / lengths, 0)
    normals = gradients * scale * weights[:, None]
    moves = _moves(normals)

    def defects(state: Vector) -> PerInvariant:
        defect = system.invariants(state) - held.values
        return jnp.where(jnp.abs(defect) <= _ROUNDING_ULPS * rounding, 0, defect) * weights

    def correct(carry: tuple[int, Vector, PerInvariant]) -> tuple[int, Vector, PerInvariant]:
        count, state, defect = carry
        state -= scale * _shift(normals, moves, defect)
        return count + 1, state, defects(state)

    first = defects(state)
    _, state, _ = lax.while_loop(
        lambda carry: (carry[0] < _MOST_CORRECTIONS) & jnp.any(carry[2] != 0),
        correct,
        (0, state, first),
    )
    drift = jnp.max(jnp.abs(first) / jnp.maximum(short_sum(jnp.abs(normals), 1), 1))
    held = held._replace(drift=jnp.maximum(held.drift + drift - _DRIFT_ALLOWANCE, 0))
    return jnp.concatenate([state, u[system.size :]]), held


def _moves(normals: Float[Array, "invariants states"]) -> list[Vector]:
    """For each invariant, the move that removes a unit defect of it and keeps the earlier ones.

    This is Gram-Schmidt, done twice for accuracy, since a call to LAPACK would cost more than the
    subdomain. An invariant that depends on the earlier ones gets no move.
    """
    moves: list[Vector] = []
    for free in normals:
        for earlier in moves * 2:
            free -= earlier * (earlier * free).sum() / jnp.maximum((earlier**2).sum(), epsilon())
        square = (free**2).sum()
        moves.append(jnp.where(square > epsilon() ** _DEPENDENT_POWER, free / square, 0))
    return moves


def _shift(
    normals: Float[Array, "invariants states"], moves: list[Vector], defects: PerInvariant
) -> Vector:
    shift = jnp.zeros_like(moves[0])
    for normal, move, defect in zip(normals, moves, defects, strict=True):
        needed = (defect - (normal * shift).sum()) * move
        shift += jnp.where(jnp.abs(needed).max() < _MOST_MOVE, needed, 0)
    return shift
