"""Levenberg-Marquardt on all weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Float

from jaxforms._base.capacity import MOST_GAUSS_NEWTON_WORK
from jaxforms._base.precision import epsilon, real_dtype
from jaxforms._base.types import Flag, Integer, Scalar, Tree
from jaxforms._problem.system import System
from jaxforms._trainers.base import Request, Task, Traits, Trial
from jaxforms._trainers.weights.objective import Objective
from jaxforms._trainers.weights.verdict import judge
from jaxforms.forms import Uniform
from jaxforms.forms._cost import weighted
from jaxforms.forms._network import StackedWeights, split_weights, stack_weights

_ORDER, _INIT = 5, Uniform(-0.5, 0.5)
_MOST_STEPS = 200
# The normal equations square the condition, so the default tolerance is far above rounding.
_DEFAULT_RTOL, _LEAST_DEFAULT_EPSILONS = 1e-5, 1e4
_FIRST_DAMPING, _AFTER_SUCCESS, _AFTER_FAILURE = 1e-3, 0.2, 4
_MOST_DAMPING = 1e6  # the steps are then too short to matter

Terms = Callable[[Float[Array, "weights"]], Float[Array, "terms"]]


@dataclass(frozen=True)
class LevenbergMarquardt:
    """Train all weights on the paper's cost function, in at most 200 damped Gauss-Newton steps.

    The default form has order 5 and 5 neurons, on 10 uniform points, from `Uniform(-0.5, 0.5)`.
    """

    _masks_orders: ClassVar[bool] = True

    def _set_up(self, request: Request) -> GaussNewton:
        objective = Objective.of(request, order=_ORDER, init=_INIT)
        form, terms = objective.form, request.states * objective.points
        if terms**2 * form.order * (form.hidden + 1) > MOST_GAUSS_NEWTON_WORK:
            raise ValueError(
                f"LevenbergMarquardt's Jacobian is too large for {request.states} states on "
                f"{objective.points} points (by default about 125 states fit): use Newton()"
            )
        return GaussNewton(objective)


class Memory(NamedTuple):
    weights: StackedWeights
    damping: Scalar  # relative to the mean of the diagonal of J J'
    steps: Integer  # taken on this subdomain

    @property
    def is_done(self) -> Flag:
        return (self.damping > _MOST_DAMPING) | (self.steps >= _MOST_STEPS)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GaussNewton:
    objective: Objective

    @property
    def traits(self) -> Traits:
        default_rtol = max(_DEFAULT_RTOL, _LEAST_DEFAULT_EPSILONS * epsilon())
        return self.objective.traits(default_rtol=default_rtol, lockstep=False)

    @property
    def epochs(self) -> int:
        return 0

    def equations(self) -> None:
        return None

    def for_members(self, values: Mapping[str, Tree]) -> Self:
        return replace(self, objective=self.objective.for_members(values))

    def init(self, system: System) -> Memory:
        return Memory(
            weights=stack_weights(self.objective.initial(system)),
            damping=jnp.full((), _FIRST_DAMPING, real_dtype()),
            steps=jnp.int32(0),
        )

    def train(
        self, system: System, task: Task, memory: Memory, fuel: Scalar
    ) -> tuple[Memory, Trial]:
        def terms(flat: Array) -> Array:
            """The numbers whose squares add up to twice the cost."""
            weights = split_weights(flat.reshape(memory.weights.shape))
            r, gap, share = self.objective.misfit(system, task, weights, self.objective.all_points)
            return jnp.append(weighted(r, share), jnp.zeros(0) if gap is None else gap)

        def proceed(now: Memory) -> Flag:
            return ~now.is_done & (now.steps - memory.steps < fuel)

        new = lax.while_loop(proceed, partial(_step, terms), memory)
        trial = judge(
            self.objective,
            system,
            task,
            split_weights(new.weights),
            done=new.is_done,
            error_order=self.objective.order + 1,
            iterations=new.steps - memory.steps,
            history=jnp.zeros(0),
        )
        return lax.cond(new.is_done, lambda: self.init(system), lambda: new), trial


def _step(terms: Terms, old: Memory) -> Memory:
    """w -= J' (J J' + damping)^-1 r, which is kept if it lowers the cost.

    There are fewer terms than weights, so this dual system is the smaller one.
    """
    w = old.weights.ravel()
    r, J = terms(w), jax.jacrev(terms)(w)
    gram = J @ J.T
    factor = cho_factor(gram + old.damping * jnp.diag(gram).mean() * jnp.eye(len(r)))
    new = w - J.T @ cho_solve(factor, r)
    # The valley is curved: a second, cheap step corrects what the first left nonlinear.
    new -= J.T @ cho_solve(factor, terms(new) - r - J @ (new - w))
    is_better = jnp.sum(terms(new) ** 2) < jnp.sum(r**2)
    damping = old.damping * jnp.where(is_better, _AFTER_SUCCESS, _AFTER_FAILURE)
    return Memory(
        weights=jnp.where(is_better, new, w).reshape(old.weights.shape),
        damping=jnp.maximum(damping, epsilon()),
        steps=old.steps + 1,
    )
