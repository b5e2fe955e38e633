"""What the trainers of all weights minimise: the paper's cost on uniform points."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.capacity import MOST_NEURON_POINTS
from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Integer, Scalar, Tree
from jaxforms._problem.system import System
from jaxforms._trainers.base import Request, Task, Traits
from jaxforms.forms import (
    Constant,
    Form,
    Uniform,
    Weights,
    cost,
    initial_weights,
    networks,
    value_and_derivative,
)
from jaxforms.forms._ansatz import Ansatz
from jaxforms.forms._form import with_defaults
from jaxforms.forms._network import Networks
from jaxforms.forms._starts import Start, as_start

_POINTS = 10  # as in the paper
_MOST_FAILURES = 25  # training has a floor of error, which shorter subdomains do not lower

OfMembers = Float[Array, "points states members"]
Equations = Callable[[OfMembers, OfMembers], Float[Array, "points rows members"]]


class Batch(NamedTuple):
    """The points of one update. For mTSM the first of them is s = 0."""

    s: Float[Array, "points"]  # as fractions of the subdomain
    share: Float[Array, "points"]  # of each in the mean; 0 if it is not in play


class Misfit(NamedTuple):
    """The arguments of `forms.cost`."""

    residuals: Float[Array, "points rows *members"]
    gap: Float[Array, "states *members"] | None
    share: Float[Array, "points"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """The form, its start and its training points.

    Only the first `order` networks count, so that a sweep can batch several orders.
    """

    start: Start
    order: Integer
    form: Form = field(metadata={"static": True})
    points: int = field(metadata={"static": True})
    checked: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, request: Request, order: int, init: Constant | Uniform) -> Objective:
        """With the trainer's `order` and `init` where the request leaves them open."""
        form, points = with_defaults(request.form, order=order), request.points or _POINTS
        if form.order * form.hidden * points * request.states > MOST_NEURON_POINTS:
            raise ValueError(
                f"order x hidden x points x states must be at most {MOST_NEURON_POINTS:,}: "
                "use more subdomains with fewer points each"
            )
        start = as_start(init if request.init is None else request.init)
        return cls(start, np.int32(form.order), form, points, request.checked)

    def traits(self, default_rtol: float | None, lockstep: bool, history_size: int = 0) -> Traits:
        return Traits(
            ansatz=Ansatz(self.form),
            points=self.points,
            history_size=history_size,
            default_rtol=default_rtol,
            lockstep=lockstep,
            trains_invariants=True,
            fixed_retries=0,  # another try would start from the same weights
            most_failures=_MOST_FAILURES,
            is_slow=True,
            trial_work=None,
        )

    def for_members(self, values: Mapping[str, Tree]) -> Objective:
        start = values.get("init", self.start)
        start = start._replace(seed=values.get("seed", start.seed))
        return replace(self, start=start, order=values.get("order", self.order))

    @property
    def all_points(self) -> Batch:
        s = np.linspace(0, 1, self.points, dtype=real_dtype())
        return Batch(s=s, share=np.full_like(s, 1 / self.points))

    def initial(self, system: System) -> Weights:
        return initial_weights(self.form, self.start, system.size)

    def effective(self, weights: Weights) -> Weights:
        """Without the networks past the order, and without the bias if the form has none."""
        trailing = [1] * (weights.gamma.ndim - 1)
        used = jnp.arange(self.form.order).reshape(-1, *trailing) < self.order
        gamma = weights.gamma * (used & self.form.output_bias)
        return weights._replace(rho=weights.rho * used[:, None], gamma=gamma)

    def misfit_of_members(
        self,
        task: Task,
        weights: Weights,
        batch: Batch,
        equations: Equations,
        networks: Networks = networks,
    ) -> Misfit:
        """All arrays of `task` and `weights` have the members on their last axis.

        `equations` is `point_residuals` as a function of u and u', for all members.
        """
        sub, s = task.sub, batch.s[:, None, None]
        u, du = value_and_derivative(
            self.form, self.effective(weights), sub.t0, sub.h, sub.u0, s, networks=networks
        )
        # A point that is not in play yet may lie where the equation is NaN.
        playing = (batch.share > 0)[:, None, None]
        return Misfit(
            residuals=equations(jnp.where(playing, u, sub.u0), du),
            gap=u[0] - sub.u0 if self.form.kind == "mtsm" else None,
            share=batch.share,
        )

    def misfit(self, system: System, task: Task, weights: Weights, batch: Batch) -> Misfit:
        """The misfit of a single member, which keeps a last axis of length 1."""
        equations = jax.vmap(partial(point_residuals, system, task, batch.s), -1, -1)
        task, weights = jax.tree.map(lambda x: x[..., None], (task, weights))
        return self.misfit_of_members(task, weights, batch, equations)

    def cost(self, system: System, task: Task, weights: Weights, batch: Batch) -> Scalar:
        return cost(*self.misfit(system, task, weights, batch))[0]


def point_residuals(
    system: System,
    task: Task,
    s: Float[Array, "points"],
    u: Float[Array, "points states"],
    du: Float[Array, "points states"],
) -> Float[Array, "points rows"]:
    """At each point G, and then the drift of each invariant."""

    def at_point(t: Array, u: Array, du: Array) -> Array:
        return jnp.concatenate([system.G(t, u, du), system.invariants(u) - task.invariants])

    return jax.vmap(at_point)(task.sub.times(s), u, du)
