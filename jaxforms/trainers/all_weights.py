"""What the trainers of all weights share: defaults, and the verdict on their result."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms.cost import cost, point_residuals, residual_vector
from jaxforms.form import Ansatz, Form
from jaxforms.network import Constant, Start, Uniform, Weights, stack_weights
from jaxforms.subdomain import Subdomain
from jaxforms.system import System
from jaxforms.tolerance import Tolerance, magnitude
from jaxforms.trainers.base import Request, Trial

POINTS, HIDDEN = 10, 5
MOST_NEURON_POINTS = 50_000_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Fit:
    """The form, its start and its uniform training points.

    Only the first `order` networks count, so that a sweep can batch several orders.
    """

    start: Start
    order: Array
    form: Form = field(metadata={"static": True})
    points: int = field(metadata={"static": True})
    checked: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, request: Request, order: int, init: Constant | Uniform) -> "Fit":
        form, points = request.form.with_defaults(order, HIDDEN), request.points or POINTS
        init = init if request.init is None else request.init
        if not isinstance(init, Constant | Uniform):
            raise TypeError(f"init must be Constant(value) or Uniform(low, high), got {init!r}")
        if form.order * form.hidden * points * request.states > MOST_NEURON_POINTS:
            raise ValueError(
                f"order x hidden x points x states must be at most {MOST_NEURON_POINTS:,}: "
                "use more subdomains with fewer points each"
            )
        return cls(init.start(), np.int32(form.order), form, points, request.checked)

    @property
    def grid(self) -> np.ndarray:
        return np.linspace(0, 1, self.points, dtype=real_dtype())

    def initial(self, system: System) -> Weights:
        return self.start.draw(self.form.order, self.form.hidden, system.size)

    def effective(self, weights: Weights) -> Weights:
        """Without the networks past the order, and without the bias if the form has none."""
        trailing = [1] * (weights.gamma.ndim - 1)
        used = jnp.arange(self.form.order).reshape(-1, *trailing) < self.order
        gamma = weights.gamma * (used & self.form.output_bias)
        return weights._replace(rho=weights.rho * used[:, None], gamma=gamma)

    def residuals(
        self, system: System, sub: Subdomain, weights: Weights, s: Array = None, share: Array = None
    ) -> tuple[Array, ...]:
        """`residual_vector` for a single member; by default on all training points."""
        if s is None:
            s, share = self.grid, np.full(self.points, 1 / self.points, real_dtype())
        equations = jax.vmap(partial(point_residuals, system, sub, s), -1, -1)
        weights, own = jax.tree.map(lambda x: x[..., None], (self.effective(weights), sub))
        return residual_vector(self.form, weights, own, s, share, equations)

    def judge(
        self, system: System, sub: Subdomain, tolerance: Tolerance, weights: Weights, **rest: Any
    ) -> Trial:
        """Look at the form on, and halfway between, the training points."""
        data = stack_weights(self.effective(weights))
        s = np.linspace(0, 1, 2 * self.points - 1, dtype=real_dtype())
        u, du = Ansatz(self.form).evaluate(data[None], sub.t0, sub.h, sub.u0[None], s)
        t = sub.times(s)
        r = jax.vmap(system.G)(t, u, du)
        final = cost(self.residuals(system, sub, weights))[0]
        sizes = magnitude(u.T, system.signature.state.partner)
        size = sizes.max(1)
        error = jnp.zeros(())
        if self.checked:
            peak = jnp.maximum(sub.peak, size)
            # The cost adds all components up, so it cannot resolve one that is far below the rest.
            atol = jnp.where(tolerance.atol > 0, tolerance.atol, 0.01 * tolerance.rtol * peak.max())
            scale = tolerance._replace(atol=atol).scale(sizes[:, 0], sizes[:, -1], size, peak)
            error = jnp.max(_error(system, sub, t, u, du, r) / scale)
        finite = jnp.isfinite(final + r.sum())
        return Trial(
            data=data, u_end=u[-1], du_end=du[-1], size=size, error=error, cost=final,
            residual=jnp.abs(r[1::2]).max(), finite=finite, converged=finite,
            retry=jnp.bool(False), growth=jnp.where(finite, 2.0, 0.25),
            stiff=jnp.bool(False), rate=0, starved=False, **rest,
        )  # fmt: skip


def _error(system: System, sub: Subdomain, t: Array, u: Array, du: Array, r: Array) -> Array:
    """The error of each component: the integral of the residual, damped where it is stiff."""
    middle, gain = len(t) // 2, 0.1
    M, J = system.jacobians(t[middle], u[middle], du[middle])
    slope = sub.h * jnp.linalg.solve(M + gain * sub.h * J, r.T).T
    # Simpson's rule, from each training point to the next.
    pieces = (slope[:-1:2] + 4 * slope[1::2] + slope[2::2]) / (3 * (len(t) - 1))
    drift = u[0] - sub.u0 + jnp.cumsum(pieces, 0)
    # What is left at the end is handed on, and adds up over the subdomains.
    handed_on = jnp.abs(drift[-1]) * jnp.sqrt(jnp.minimum(sub.span / sub.length, 1e3))
    within = jnp.abs(drift).max(0) + jnp.abs(u[0] - sub.u0) + gain * jnp.abs(slope).max(0)
    return jnp.maximum(within, handed_on)
