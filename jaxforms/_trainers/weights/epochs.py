"""The loop over epochs.

It is written for a block of members on the *last* axis of every array, where they fill the
vector registers. `vmap` alone would put them first and leave five neurons innermost.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jaxtyping import Float

from jaxforms._base.types import Integer, Tree
from jaxforms._problem.system import System
from jaxforms._trainers.base import Task
from jaxforms._trainers.weights.objective import Batch, Equations, Objective, point_residuals
from jaxforms._trainers.weights.optimizers import Optimizer, Progress
from jaxforms.forms import Weights, cost
from jaxforms.forms._fast_networks import trained_networks

Costs = Float[Array, "members"]


class Regime(NamedTuple):
    single: bool  # one update for each point, not one for each epoch
    incremental: bool  # in stages, each with one more point in play
    history: bool


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Setting:
    """What does not change from subdomain to subdomain. Members mostly share it."""

    system: System
    objective: Objective
    optimizer: Optimizer
    regime: Regime = field(metadata={"static": True})


class Course(NamedTuple):
    """The epochs to run, which are the same for all members."""

    first: Integer
    last: Integer
    updates: Integer  # made before the first
    stage_epochs: Integer
    history_stride: Integer


class Learner(NamedTuple):
    weights: Weights
    optimizer_state: Tree
    history: Float[Array, "history *members"]


@custom_vmap
def run_epochs(
    setting: Setting, task: Task, learner: Learner, course: Course
) -> tuple[Learner, Integer]:
    """The learner after the `course`, and the number of updates so far."""
    task, learner = jax.tree.map(lambda x: x[..., None], (task, learner))
    learner, updates = _Block(setting, None, task).run(learner, course)
    return jax.tree.map(lambda x: x[..., 0], learner), updates


@run_epochs.def_vmap
def _run_epochs_of_members(
    size: int, batched: Tree, setting: Setting, task: Task, learner: Learner, course: Course
) -> Tree:
    def members_last(x: Array, is_batched: bool) -> Array:
        if is_batched:
            return jnp.moveaxis(x, 0, -1)
        return jnp.broadcast_to(x[..., None], (*x.shape, size))

    setting_axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, batched[0])
    task, learner = jax.tree.map(members_last, (task, learner), tuple(batched[1:3]))
    learner, updates = _Block(setting, setting_axes, task).run(learner, course)
    learner = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), learner)
    return (learner, updates), (jax.tree.map(lambda _: True, learner), False)


class _Tally(NamedTuple):
    learner: Learner
    updates: Integer
    costs: Costs  # summed over the updates of this epoch


@dataclass(frozen=True)
class _Block:
    """Members that train together. The arrays of `task` have them on the last axis."""

    setting: Setting
    setting_axes: Tree  # 0 for each leaf of the setting that leads with the members
    task: Task

    def run(self, learner: Learner, course: Course) -> tuple[Learner, Integer]:
        regime, points = self.setting.regime, self.setting.objective.points
        train = self._point_by_point if regime.single else self._on_all_points

        def one_epoch(epoch: Integer, carry: tuple[Learner, Integer]) -> tuple[Learner, Integer]:
            playing = epoch // course.stage_epochs + 1 if regime.incremental else points
            start = _Tally(*carry, costs=jnp.zeros_like(self.task.sub.length))
            learner, updates, costs = train(start, playing)
            if regime.history:
                slot = epoch // course.history_stride
                history = lax.dynamic_update_index_in_dim(learner.history, costs, slot, 0)
                learner = learner._replace(history=history)
            return learner, updates

        return lax.fori_loop(course.first, course.last, one_epoch, (learner, course.updates))

    def _on_all_points(self, tally: _Tally, playing: Integer | int) -> _Tally:
        """An epoch of one update, on the mean over the points that are in play."""
        s = jnp.asarray(self.setting.objective.all_points.s)
        share = (jnp.arange(len(s)) < playing) / jnp.asarray(playing, s.dtype)
        return self._update(tally, Batch(s=s, share=share))

    def _point_by_point(self, tally: _Tally, playing: Integer | int) -> _Tally:
        """An epoch of one update for each point that is in play."""
        objective = self.setting.objective

        def on_point(i: Integer, tally: _Tally) -> _Tally:
            batch = Batch(s=jnp.asarray(objective.all_points.s)[i][None], share=jnp.ones(1))
            if objective.form.kind == "mtsm":  # each update carries the gap at s = 0
                batch = Batch(s=jnp.append(0, batch.s), share=jnp.append(0, batch.share))
            return self._update(tally, batch)

        tally = lax.fori_loop(0, playing, on_point, tally)
        return tally._replace(costs=tally.costs / playing)

    def _update(self, old: _Tally, batch: Batch) -> _Tally:
        objective, (weights, state, history) = self.setting.objective, old.learner

        def total_cost(weights: Weights) -> tuple[Array, Costs]:
            misfit = objective.misfit_of_members(
                self.task, weights, batch, self._equations(batch.s), trained_networks
            )
            costs = cost(*misfit)
            return costs.sum(), costs  # the members share no weights, so each gets its own gradient

        def each(function: Callable[..., Tree]) -> Callable[..., Tree]:
            def for_member(own: Setting, task: Task, *given: Tree) -> Tree:
                own_cost = partial(own.objective.cost, own.system, task, batch=batch)
                return function(own.optimizer, own_cost, *given)

            return self._over_members(for_member)

        gradient, costs = jax.grad(total_cost, has_aux=True)(weights)
        progress = Progress(cost=costs, gradient=gradient, state=state, weights=weights)
        steps, state = self.setting.optimizer.update(each, old.updates, progress)
        learner = Learner(optax.apply_updates(weights, steps), state, history)
        return _Tally(learner=learner, updates=old.updates + 1, costs=old.costs + costs)

    def _equations(self, s: Float[Array, "points"]) -> Equations:
        return self._over_members(
            lambda own, task, u, du: point_residuals(own.system, task, s, u, du)
        )

    def _over_members(self, function: Callable[..., Tree]) -> Callable[..., Tree]:
        """`function(setting, task, *arrays)` of one member, as a function of the arrays of all."""
        mapped = jax.vmap(lambda own, rest: function(own, *rest), (self.setting_axes, -1), -1)
        return lambda *arrays: mapped(self.setting, (self.task, *arrays))
