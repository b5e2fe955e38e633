"""The equations that one accepted subdomain satisfies, for differentiation.

The march's `Decisions` are fixed, and so is every edge that only the controller chose. What is
left are five *stages*. Each determines some of the `Unknowns` from the inputs, from the edge
`before` the subdomain, and from the unknowns of the earlier stages:

    stage       unknowns        equations
    placing     start, length   start = before.elapsed;  start + length = the stop, or is fixed
    starting    u0, du0         u0 = before.u, except where G = 0 moves it after a restart
    training    data            the trainer's equations
    ending      end             g(end, u(end)) = 0 at a root;  else a planned end, start, or fixed
    handing on  u_next          u_next = the resets of u(end)

Here start + length is the end that was planned, over which the form was trained, and `end` is where
the subdomain really ended, which an event may bring forward. So a subdomain may be *aimed* at a
stop and not have *arrived*. `sensitivities` linearises the stages, and solves them in this order.

Only derivatives of these residuals are ever used. So constants are left out: "is fixed" is
written as the quantity itself, and a projection onto invariants, a mere correction, is ignored.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.trees import differentiable_if
from jaxforms._base.types import Flag, Matrix, Scalar, Vector
from jaxforms._derivatives.arrival import arrival_correction, surface, variation
from jaxforms._derivatives.chain import Edge, Inputs, Unknowns
from jaxforms._march.algebraic import algebraic_part, start_inverse
from jaxforms._march.stops import jumps_at
from jaxforms._march.tape import NO_EVENT, Decisions
from jaxforms._problem.subdomain import Subdomain
from jaxforms._trainers.base import Equations

_STAND_IN_LENGTH = 1e-9  # of the span, for an empty subdomain whose solve is discarded

Part = dict[str, Array]  # one array for each unknown of a stage, by its name


class Stage(NamedTuple):
    residual: Callable[[Inputs, Edge, Unknowns], Part]
    # The change of its own unknowns that changes the residual by so much. Most stages are
    # written as "unknown - something", for which that is the same.
    solve: Callable[[Part], Part] = lambda change: change


@dataclass(frozen=True)
class Replay:
    """One subdomain, with the values at which its equations are linearised."""

    inputs: Inputs
    at: Unknowns
    decisions: Decisions
    equations: Equations
    edges_move: bool  # False if no stop has a tangent, and there is no switch or event that cuts

    def stages(self) -> list[Stage]:
        is_explicit = self.inputs.job.system.explicit
        return [
            Stage(self._placing),
            Stage(self._starting) if is_explicit else self._starting_consistently(),
            Stage(self._training, self._solve_training),
            Stage(self._ending, self._solve_ending),
            Stage(self._handing_on),
        ]

    def _placing(self, inputs: Inputs, before: Edge, x: Unknowns) -> Part:
        target = jnp.where(self.decisions.aimed, inputs.stops.target(self.decisions.stop), 0)
        target = jnp.where(self.decisions.instant & self._is_empty, before.elapsed, target)
        return {"start": x.start - before.elapsed, "length": before.elapsed + x.length - target}

    def _starting(self, inputs: Inputs, before: Edge, x: Unknowns) -> Part:
        return {"u0": x.u0 - before.u, "du0": x.du0}

    def _starting_consistently(self) -> Stage:
        """For an implicit problem. Q projects onto the algebraic part, and P = I - Q.

        After a restart, P u0 is handed on, Q du0 is fixed, and G(t, u0, du0) = 0 gives Q u0 and
        P du0. Without one Q is taken as 0, so all of u0 is handed on, and du0 plays no part.
        """
        fresh = self.decisions.fresh
        Q, inverse, coupling = self._start_matrices()
        P = jnp.eye(len(Q)) - Q

        def residual(inputs: Inputs, before: Edge, x: Unknowns) -> Part:
            t = self._subdomain(inputs, x).times(0)
            system, t, u, du = differentiable_if(fresh, (inputs.job.system, t, x.u0, x.du0))
            return {
                "u0": P @ (x.u0 - before.u) + Q @ x.du0,
                "du0": jnp.where(fresh, system.G(t, u, du), x.du0),
            }

        def solve(change: Part) -> Part:
            given = change["u0"]  # P u0 + Q du0
            free = inverse @ (change["du0"] - coupling @ given)  # Q u0 + P du0
            return {"u0": P @ given + Q @ free, "du0": Q @ given + P @ free}

        return Stage(residual, solve)

    def _start_matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        """Q, the inverse of G's derivative in the free part, and that derivative in the rest."""
        (job, stops), at = lax.stop_gradient((self.inputs, self.at))
        t, identity = stops.clock(self.decisions.stop).inside(at.start), jnp.eye(len(at.u0))

        def after_restart() -> tuple[Matrix, Matrix, Matrix]:
            Q = algebraic_part(job.system, t, at.u0, at.du0, stops.span).projector
            M, J = job.system.jacobians(t, at.u0, at.du0)
            return Q, start_inverse(M, J, Q), J @ (identity - Q) + M @ Q

        zero = jnp.zeros_like(identity)
        return lax.cond(self.decisions.fresh, after_restart, lambda: (zero, identity, zero))

    def _training(self, inputs: Inputs, before: Edge, x: Unknowns) -> Part:
        R = self.equations.residual(inputs.job.system, self._subdomain(inputs, x), x.data)
        if inputs.job.system.explicit:
            return {"data": R}
        # On an empty subdomain an implicit problem is singular, so there the data are fixed.
        return {"data": jnp.where(self._is_empty, x.data, R)}

    def _solve_training(self, change: Part) -> Part:
        (job, stops), b = self.inputs, change["data"]
        sub = self._subdomain(self.inputs, self.at)

        def solve(sub: Subdomain, b: Array) -> Array:
            used_jacobian, rtol = self.decisions.used_jacobian, job.plan.tolerance.rtol
            return self.equations.solve(job.system, sub, self.at.data, used_jacobian, rtol, b)

        if job.system.explicit:
            return {"data": solve(sub, b)}
        stand_in = jnp.where(stops.span > 0, _STAND_IN_LENGTH * stops.span, 1)
        sub = sub._replace(length=jnp.where(self._is_empty, stand_in, sub.length))
        return {"data": jnp.where(self._is_empty, b, solve(sub, jnp.where(self._is_empty, 0, b)))}

    def _ending(self, inputs: Inputs, before: Edge | None, x: Unknowns) -> Part:
        whole, decisions = x.end - x.start - x.length, self.decisions
        if not self._may_be_cut:
            return {"end": whole}
        cause, t = decisions.cause, inputs.stops.clock(decisions.stop).time(x.end)
        at_root = inputs.job.system, t, *self._state_at_end(inputs, x)
        system, *at = differentiable_if(cause != NO_EVENT, at_root)
        # Short of a stop, only the controller or the search's budget chose the end, so it is fixed.
        otherwise = jnp.where(decisions.arrived, whole, x.end)
        otherwise = jnp.where(decisions.instant, x.end - x.start, otherwise)
        return {"end": jnp.where(cause != NO_EVENT, surface(system, cause, *at), otherwise)}

    def _solve_ending(self, change: Part) -> Part:
        def residual(end: Scalar) -> Scalar:
            return self._ending(self.inputs, None, self.at._replace(end=end))["end"]

        return {"end": change["end"] / jax.jacfwd(residual)(self.at.end)}

    def _handing_on(self, inputs: Inputs, before: Edge, x: Unknowns) -> Part:
        (job, stops), decisions = inputs, self.decisions
        t, kind = stops.at_end(decisions.stop, decisions.arrived, x.end)
        u, _ = self._state_at_end(inputs, x)
        return {
            "u_next": x.u_next - job.system.after_resets(t, u, decisions.fired, jumps_at(job, kind))
        }

    def _state_at_end(self, inputs: Inputs, x: Unknowns) -> tuple[Vector, Vector | None]:
        """u(end) before any reset, and its slope if the subdomain may be cut."""
        job, sub = inputs.job, self._subdomain(inputs, x)
        if not self._may_be_cut:
            return self.equations.end_value(sub, x.data), None
        is_empty, ansatz = self._is_empty, job.plan.method.traits.ansatz
        s = jnp.where(is_empty, 1, (x.end - x.start) / jnp.where(is_empty, 1, x.length))
        (u,), (du,) = ansatz.evaluate(x.data[None], sub.t0, sub.h[None], sub.u0[None], s[None])
        t, direction = sub.clock.time(x.end), sub.clock.direction
        cause, stiffness = self.decisions.cause, self.decisions.stiffness
        correction = arrival_correction(job.system, cause, stiffness, t, direction, u, du)
        # The variation is zero, so u stays as it is. Only its derivative in the end is corrected,
        # from the form's slope to the equation's.
        return u + correction * direction * variation(x.end), du

    def _subdomain(self, inputs: Inputs, x: Unknowns) -> Subdomain:
        # Where the edges cannot move, the equation is spared its derivative in t.
        placed = x if self.edges_move else self.at
        clock = inputs.stops.clock(self.decisions.stop)
        return Subdomain(clock=clock, start=placed.start, length=placed.length, u0=x.u0)

    @property
    def _may_be_cut(self) -> bool:
        return bool(self.inputs.job.system.signature.events) or self.decisions.sides is not None

    @property
    def _is_empty(self) -> Flag:
        return self.at.length == 0
