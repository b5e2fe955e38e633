"""Whether a Jacobian pays, judged by how the iteration behaves."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxforms.subdomain import Subdomain
from jaxforms.trainers.collocation import Iteration

# Dense Jacobians past this size take seconds each, and gigabytes.
MOST_STATES = 2000
# Past these iterations on a subdomain a shorter one is cheaper, with and without a Jacobian.
NEWTON_ITERATIONS, FIXED_POINT_ITERATIONS = 12, 17
FIXED_POINT_RATE = 1.5  # the rate of a subdomain on which it takes that many


class Stiffness(NamedTuple):
    stiff: Array
    evidence: Array  # subdomains on which the other mode would have been better
    patience: Array  # grows with each return to the fixed point, so the modes do not flap


def initial() -> Stiffness:
    return Stiffness(jnp.bool(False), jnp.zeros(()), jnp.ones(()))


def price(states: int) -> float:
    """About how many fixed-point subdomains one Newton subdomain costs."""
    return 1.5 + states / 4 + (states / 25) ** 2


def iteration_limits(stiff: bool) -> tuple[int, int]:
    """The most iterations, and those allowed before it must contract."""
    return (14, 3) if stiff else (26, 10)


def update(
    old: Stiffness,
    states: int,
    stiff: Array,
    it: Iteration,
    rate: Array,
    error: Array,
    sub: Subdomain,
) -> tuple[Stiffness, Array]:
    """The next mode, and the growth of the subdomain that the iteration can bear."""
    count = jnp.where(it.converged, it.count, 99)
    growth = jnp.where(stiff, (NEWTON_ITERATIONS / count) ** 2, FIXED_POINT_ITERATIONS / count)
    growth = jnp.where(it.converged, growth, 0.4)
    saving = rate / FIXED_POINT_RATE / price(states)
    is_limited = it.converged & ((error > 1e-3) | (count > 8))
    against = jnp.where(stiff, is_limited & (saving < 1), count > 14)
    evidence = jnp.where(against, old.evidence + 1, jnp.maximum(old.evidence - 0.25, 0))
    worthwhile = sub.span - sub.start > 3 * price(states) * sub.length
    switch = jnp.where(
        stiff, evidence >= 2, (evidence >= price(states) * old.patience) & worthwhile
    )
    patience = jnp.where(switch & stiff, 2 * old.patience, old.patience)
    patience = jnp.where(stiff & it.converged & (saving > 5), 1, patience)
    return Stiffness(old.stiff ^ switch, jnp.where(switch, 0, evidence), patience), growth
