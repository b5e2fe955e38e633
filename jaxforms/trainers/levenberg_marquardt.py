"""Levenberg-Marquardt on all weights."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_factor, cho_solve

from jaxforms._base.precision import epsilon
from jaxforms.form import Ansatz
from jaxforms.network import Uniform, split_weights, stack_weights
from jaxforms.subdomain import Subdomain
from jaxforms.system import System
from jaxforms.tolerance import Tolerance
from jaxforms.trainers.all_weights import Fit
from jaxforms.trainers.base import Request, Trial

STEPS = 200
MOST_JACOBIAN_WORK = 50_000_000


@dataclass(frozen=True)
class LevenbergMarquardt:
    """Train all weights on the paper's cost function, in at most 200 damped Gauss-Newton steps.

    The default form has order 5 and 5 neurons, on 10 uniform points, from `Uniform(-0.5, 0.5)`.
    """

    def default_rtol(self) -> float:
        return max(1e-5, 1e4 * epsilon())

    def set_up(self, request: Request) -> "LevenbergMarquardtMethod":
        fit = Fit.of(request, 5, Uniform(-0.5, 0.5))
        if (request.states * fit.points) ** 2 * fit.form.order * (
            fit.form.hidden + 1
        ) > MOST_JACOBIAN_WORK:
            raise ValueError(
                f"LevenbergMarquardt's Jacobian is too large for {request.states} states on "
                f"{fit.points} points (about 125 states is the limit by default): use Newton()"
            )
        return LevenbergMarquardtMethod(fit)


class Memory(NamedTuple):
    weights: Array  # stacked
    damping: Array  # relative to the mean of the diagonal of J J'
    steps: Array  # taken on this subdomain
    settled: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LevenbergMarquardtMethod:
    fit: Fit

    exact: ClassVar[bool] = False
    lockstep: ClassVar[bool] = False
    history_size: ClassVar[int] = 0

    @property
    def ansatz(self) -> Ansatz:
        return Ansatz(self.fit.form)

    @property
    def points(self) -> int:
        return self.fit.points

    @property
    def error_order(self) -> Array:
        return self.fit.order + 1

    def init(self, system: System) -> Memory:
        weights = stack_weights(self.fit.initial(system))
        return Memory(weights, jnp.full((), 1e-3, weights.dtype), jnp.int32(0), jnp.bool(False))

    def train(
        self, system: System, sub: Subdomain, tolerance: Tolerance, memory: Memory, fuel: Array
    ) -> tuple[Memory, Trial]:
        def residuals(flat: Array) -> Array:
            weights = split_weights(flat.reshape(memory.weights.shape))
            return jnp.concatenate(
                [part.ravel() for part in self.fit.residuals(system, sub, weights)]
            )

        def step(old: Memory) -> Memory:
            w = old.weights.ravel()
            r, J = residuals(w), jax.jacrev(residuals)(w)
            # There are fewer residuals than weights, so the dual system is the smaller one.
            gram = J @ J.T
            damped = gram + old.damping * jnp.diag(gram).mean() * jnp.eye(len(r))
            factor = cho_factor(damped)
            new = w - J.T @ cho_solve(factor, r)
            # The valley is curved: a second, cheap step corrects what the first left nonlinear.
            new -= J.T @ cho_solve(factor, residuals(new) - r - J @ (new - w))
            better = jnp.sum(residuals(new) ** 2) < jnp.sum(r**2)
            damping = jnp.maximum(old.damping * jnp.where(better, 0.2, 4), epsilon())
            weights = jnp.where(better, new, w).reshape(old.weights.shape)
            return Memory(weights, damping, old.steps + 1, damping > 1e6)

        last = jnp.minimum(memory.steps + jnp.ceil(fuel), STEPS)
        new = lax.while_loop(lambda m: (m.steps < last) & ~m.settled, step, memory)
        done, steps = new.settled | (new.steps >= STEPS), new.steps - memory.steps
        trial = self.fit.judge(
            system, sub, tolerance, split_weights(new.weights),
            history=jnp.zeros(0), done=done, iterations=steps, work=steps,
        )  # fmt: skip
        return lax.cond(done, lambda: self.init(system), lambda: new), trial
