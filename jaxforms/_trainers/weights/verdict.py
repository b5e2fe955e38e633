"""Judging trained weights by the residual on, and halfway between, the training points."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Flag, Integer, Scalar, Vector
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import magnitude
from jaxforms._trainers.base import Diagnostics, Piece, Task, Trial, Verdict
from jaxforms._trainers.weights.objective import Objective
from jaxforms.forms import Weights
from jaxforms.forms._ansatz import Ansatz
from jaxforms.forms._network import stack_weights

Samples = Float[Array, "samples states"]

_GROWTH, _GROWTH_AFTER_NAN = 2.0, 0.25
# The cost adds all components up, so it cannot resolve one that is far below the rest. Without an
# `atol`, a component counts as at least this share of the largest.
_LEAST_RESOLVED = 0.01
_DAMPING_LENGTH = 0.1  # the share of the subdomain over which a stiff error is taken to decay
_MOST_HANDOVERS = 1e3  # so that a short subdomain is not held to an error that none can reach


def judge(
    objective: Objective,
    system: System,
    task: Task,
    weights: Weights,
    *,
    done: Flag,
    error_order: Integer | int,
    iterations: Integer,
    history: Float[Array, "history"],
) -> Trial:
    sub, data = task.sub, stack_weights(objective.effective(weights))
    s = np.linspace(0, 1, 2 * objective.points - 1, dtype=real_dtype())
    u, du = Ansatz(objective.form).evaluate(data[None], sub.t0, sub.h, sub.u0[None], s)
    t = sub.times(s)
    r = jax.vmap(system.G)(t, u, du)
    sizes = magnitude(u.T, system.signature.state.partner)
    errors, error = jnp.zeros_like(sub.u0), jnp.zeros(())
    if objective.checked:
        errors = _error(system, task, t, u, du, r)
        error = jnp.max(errors / _scale(task, sizes))
    cost = objective.cost(system, task, weights, objective.all_points)
    finite = jnp.isfinite(cost + r.sum())
    return Trial(
        Piece(data=data, u_end=u[-1], du_end=du[-1], size=sizes.max(1), error=errors),
        Verdict(
            done=done,
            finite=finite,
            converged=finite,
            error=error,
            error_order=error_order,
            growth=jnp.where(finite, _GROWTH, _GROWTH_AFTER_NAN),
        ),
        Diagnostics(
            cost=cost,
            residual=jnp.abs(r[1::2]).max(),
            history=history,
            iterations=iterations,
            work=iterations,
        ),
    )


def _scale(task: Task, sizes: Float[Array, "states samples"]) -> Vector:
    """The error that each component is allowed."""
    (rtol, atol), size = task.tolerance, sizes.max(1)
    peak = jnp.maximum(task.peak, size)
    atol = jnp.where(atol > 0, atol, _LEAST_RESOLVED * rtol * peak.max())
    return task.tolerance._replace(atol=atol).scale(sizes[:, 0], sizes[:, -1], size, peak)


def _error(
    system: System, task: Task, t: Float[Array, "samples"], u: Samples, du: Samples, r: Samples
) -> Vector:
    """The error of each component: the integral of the residual, damped where it is stiff."""
    sub, middle = task.sub, len(t) // 2
    M, J = system.jacobians(t[middle], u[middle], du[middle])
    slope = sub.h * jnp.linalg.solve(M + _DAMPING_LENGTH * sub.h * J, r.T).T
    # Simpson's rule, from each training point to the next.
    pieces = (slope[:-1:2] + 4 * slope[1::2] + slope[2::2]) / (3 * (len(t) - 1))
    gap = u[0] - sub.u0
    drift = gap + jnp.cumsum(pieces, 0)
    within = jnp.abs(drift).max(0) + jnp.abs(gap) + _DAMPING_LENGTH * jnp.abs(slope).max(0)
    # What is left at the end is handed on, and adds up over the subdomains like a random walk.
    handovers: Scalar = jnp.minimum(task.span / sub.length, _MOST_HANDOVERS)
    return jnp.maximum(within, jnp.abs(drift[-1]) * jnp.sqrt(handovers))
