"""The error of a subdomain in tolerances, less what no shorter subdomain would remove.

The residual between the points measures the error. Part of it is only rounding in the equation,
or a jump of f that cannot be placed more finely than time is resolved. That part is *excused*.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxforms._base.precision import epsilon
from jaxforms._base.types import AtPoints, Flag, Scalar, Vector
from jaxforms._problem.system import System
from jaxforms._program.kernels import stored
from jaxforms._program.rounding import rounding_noise
from jaxforms._trainers.base import Task
from jaxforms._trainers.newton.collocation import AtChecks, at_checks
from jaxforms._trainers.newton.scheme import Scheme

# Without a Jacobian nothing tells how far the iteration has amplified the rounding, so this many
# times as much again is allowed for.
_UNKNOWN_AMPLIFICATION = 8
# On a subdomain of fewer than so many ticks, a jump of f may be misplaced by a few of them.
_JUMP_TICKS, _MISPLACED_TICKS = 1e3, 8
# Near a pole the rounding of t makes much noise, which must not excuse a step across it. So little
# is excused on a subdomain of fewer than epsilon to this power ticks, 4e8 in float64.
_POLE_POWER = -0.55


class Judgement(NamedTuple):
    error: Scalar  # in tolerances
    excused: Vector


def check_residual(
    scheme: Scheme, system: System, task: Task, K: AtPoints
) -> tuple[AtChecks, Scalar]:
    """The residual at the check points that counts as error, and the largest |G| there."""
    sub = task.sub
    elapsed, u, du = at_checks(scheme, sub, K)
    r = stored(system.G(sub.clock.inside(elapsed), u, du))
    # The product is NaN if any entry is not finite, also among the sensitivities.
    largest = jnp.abs(r[: system.size]).max() + 0 * r.sum()
    if not system.explicit:
        # What the last subdomain left in the constraints, no shorter one would remove.
        inherited = jnp.where(task.fresh, 0, system.G(sub.times(0), sub.u0, task.du0))
        r -= inherited[:, None] * scheme.start_at_checks
    return r, largest


def check_noise(scheme: Scheme, system: System, task: Task, K: AtPoints) -> AtChecks:
    """A sample of the rounding in the residual at the check points."""

    def G(elapsed: Scalar, u: AtChecks, du: AtChecks) -> AtChecks:
        return system.G(task.sub.clock.inside(elapsed), u, du)

    return rounding_noise(G, *at_checks(scheme, task.sub, K))


def judge(
    system: System,
    task: Task,
    K: AtPoints,
    error: Vector,
    rounding: Vector,
    scale: Vector,
    used_jacobian: Flag | bool,
) -> Judgement:
    """The `error` of the worst component over its `scale`, after `rounding` is excused."""
    tick = _tick(system, task)
    is_minute = task.sub.length < _JUMP_TICKS * tick
    misplaced = jnp.where(is_minute, _MISPLACED_TICKS * tick, 0) * jnp.abs(K).max(1)
    excused = excusable(system, task, rounding + misplaced)
    margin = excusable(system, task, jnp.where(used_jacobian, 0, _UNKNOWN_AMPLIFICATION) * rounding)
    remaining = jnp.maximum(error - excused - margin, 0)
    return Judgement(error=jnp.max(remaining / (scale + 2 * margin)), excused=excused)


def excusable(system: System, task: Task, rounding: Vector) -> Vector:
    """As much of `rounding` as cannot hide a pole."""
    is_short = task.sub.length < epsilon() ** _POLE_POWER * _tick(system, task)
    return jnp.where(is_short, jnp.minimum(rounding, task.tolerance.rtol * task.peak), rounding)


def _tick(system: System, task: Task) -> Scalar:
    """The spacing of the times that the equation can tell apart."""
    sub = task.sub
    origin = 0 if system.autonomous else jnp.abs(sub.clock.origin)
    return epsilon() * (sub.start + sub.length + origin)
