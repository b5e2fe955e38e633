"""Whether a Jacobian pays, judged by how the iteration behaves.

An explicit problem starts with the fixed-point iteration. Each subdomain on which the other mode
would have been cheaper adds to the *evidence* for it, and enough evidence changes the mode.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxforms._base.types import Flag, Scalar
from jaxforms._trainers.base import Task
from jaxforms._trainers.newton.iteration import Iteration

# Past these iterations on a subdomain a shorter one is cheaper, with and without a Jacobian.
_NEWTON_ITERATIONS, _FIXED_POINT_ITERATIONS = 12, 17
_FIXED_POINT_STIFFNESS = 1.5  # of a subdomain on which the fixed point takes that many
_GROWTH_AFTER_FAILURE = 0.4

_SLOW_FIXED_POINT = 14  # iterations, past which stiffness limits the length and accuracy does not
# Newton's subdomain is as long as it can be once its error or its iterations reach these.
_LIMITING_ERROR, _LIMITING_ITERATIONS = 1e-3, 8
_FORGOTTEN = 0.25  # of the evidence, on each subdomain that adds none
_EVIDENCE_TO_RETURN = 2
_EVIDENCE_OF_NEED = 30  # a system that cannot have a Jacobian is then taken to need one
_LEAST_REMAINING = 3  # the rest of the span must cost this many Newton subdomains
_CLEAR_SAVING = 5  # after which earlier returns to the fixed point are forgiven


class Mode(NamedTuple):
    stiff: Flag
    evidence: Scalar
    patience: Scalar  # doubles with each return to the fixed point, so that the modes do not flap

    @property
    def needs_jacobian(self) -> Flag:
        return self.evidence > _EVIDENCE_OF_NEED


def first_mode() -> Mode:
    return Mode(stiff=jnp.bool(False), evidence=jnp.zeros(()), patience=jnp.ones(()))


def newton_price(states: int) -> float:
    """About how many fixed-point subdomains one Newton subdomain costs, fitted to timings."""
    return 1.5 + states / 4 + (states / 25) ** 2


def bearable_growth(it: Iteration, used_jacobian: Flag | bool) -> Scalar:
    """By how much the next subdomain may be longer before the iteration gets too slow."""
    by_newton = (_NEWTON_ITERATIONS / it.count) ** 2
    growth = jnp.where(used_jacobian, by_newton, _FIXED_POINT_ITERATIONS / it.count)
    return jnp.where(it.converged, growth, _GROWTH_AFTER_FAILURE)


def next_mode(
    old: Mode,
    task: Task,
    it: Iteration,
    used_jacobian: Flag | bool,
    stiffness: Scalar,
    error: Scalar,
    price: float,
) -> Mode:
    # How many times more the fixed point would have spent on this subdomain than Newton did.
    saving = stiffness / _FIXED_POINT_STIFFNESS / price
    is_limited = (error > _LIMITING_ERROR) | (it.count > _LIMITING_ITERATIONS)
    newton_is_wasted = it.converged & is_limited & (saving < 1)
    fixed_point_is_slow = ~it.converged | (it.count > _SLOW_FIXED_POINT)
    evidence = jnp.where(
        jnp.where(used_jacobian, newton_is_wasted, fixed_point_is_slow),
        old.evidence + 1,
        jnp.maximum(old.evidence - _FORGOTTEN, 0),
    )

    is_worthwhile = task.span - task.sub.start > _LEAST_REMAINING * price * task.sub.length
    takes_newton = (evidence >= price * old.patience) & is_worthwhile
    switches = jnp.where(used_jacobian, evidence >= _EVIDENCE_TO_RETURN, takes_newton)
    patience = jnp.where(switches & used_jacobian, 2 * old.patience, old.patience)
    return Mode(
        stiff=old.stiff ^ switches,
        evidence=jnp.where(switches, 0, evidence),
        patience=jnp.where(used_jacobian & it.converged & (saving > _CLEAR_SAVING), 1, patience),
    )
