"""The loop over epochs.

It is written for a block of members on the *last* axis of every array, where they fill the
vector registers. `vmap` alone would put them first and leave five neurons innermost.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxforms._base.types import Tree
from jaxforms._program.hoisting import hoisted
from jaxforms._program.members import largest
from jaxforms.cost import cost, point_residuals, residual_vector
from jaxforms.form import Ansatz
from jaxforms.network import Weights, trained_networks
from jaxforms.subdomain import Subdomain
from jaxforms.system import System
from jaxforms.tolerance import Tolerance
from jaxforms.trainers.all_weights import Fit
from jaxforms.trainers.base import Trial
from jaxforms.trainers.optimizers import Optimizer

HISTORY_SIZE = 200


class Learner(NamedTuple):
    weights: Weights
    optimizer: Tree
    history: Array


class Memory(NamedTuple):
    learner: Learner
    epoch: Array  # counted across the stages
    updates: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Descent:
    fit: Fit
    optimizer: Optimizer
    epochs: Array
    single: bool = field(metadata={"static": True})
    incremental: bool = field(metadata={"static": True})
    history: bool = field(metadata={"static": True})

    exact: ClassVar[bool] = False
    lockstep: ClassVar[bool] = True
    error_order: ClassVar[int] = 3

    @property
    def ansatz(self) -> Ansatz:
        return Ansatz(self.fit.form)

    @property
    def points(self) -> int:
        return self.fit.points

    @property
    def history_size(self) -> int:
        return HISTORY_SIZE if self.history else 0

    @property
    def all_epochs(self) -> Array:
        return self.epochs * (self.points if self.incremental else 1)

    def init(self, system: System) -> Memory:
        weights = self.fit.initial(system)
        history = jnp.zeros(self.history_size)
        return Memory(
            Learner(weights, self.optimizer.init(weights), history), jnp.int32(0), jnp.int32(0)
        )

    def train(
        self, system: System, sub: Subdomain, tolerance: Tolerance, memory: Memory, fuel: Array
    ) -> tuple[Memory, Trial]:
        # These are equal for all members; `largest` lets vmap know.
        first, updates, epochs, fuel = map(
            largest, (memory.epoch, memory.updates, self.epochs, fuel)
        )
        method = replace(self, epochs=epochs)
        last = first + jnp.minimum(jnp.ceil(fuel), method.all_epochs - first).astype(jnp.int32)
        learner, updates = _descend((method, system), sub, memory.learner, (first, last, updates))
        done = last == method.all_epochs
        trial = self.fit.judge(
            system, sub, tolerance, learner.weights,
            history=learner.history, done=done, iterations=last - first, work=last - first,
        )  # fmt: skip
        return lax.cond(
            done, lambda: self.init(system), lambda: Memory(learner, last, updates)
        ), trial


@custom_vmap
def _descend(
    context: Tree, sub: Subdomain, learner: Learner, counts: Tree
) -> tuple[Learner, Array]:
    own = jax.tree.map(lambda x: x[..., None], (sub, learner))
    learner, updates = _descend_block(context, None, *own, *counts)
    return jax.tree.map(lambda x: x[..., 0], learner), updates


@_descend.def_vmap
def _descend_members(
    size: int, batched: Tree, context: Tree, sub: Subdomain, learner: Learner, counts: Tree
) -> Tree:
    def to_last(x: Array, is_batched: bool) -> Array:
        return (
            jnp.moveaxis(x, 0, -1)
            if is_batched
            else jnp.broadcast_to(x[..., None], (*x.shape, size))
        )

    axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, batched[0])
    own = jax.tree.map(to_last, (sub, learner), tuple(batched[1:3]))
    learner, updates = _descend_block(context, axes, *own, *counts)
    result = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), learner)
    return (result, updates), (jax.tree.map(lambda _: True, result), False)


def _descend_block(
    context: Tree,
    axes: Tree,
    sub: Subdomain,
    learner: Learner,
    first: Array,
    last: Array,
    updates: Array,
) -> tuple[Learner, Array]:
    """Epochs `first` to `last`. `axes` tells which leaves of (method, system) differ by member."""
    method = context[0]
    fit, points = method.fit, method.points
    grid = jnp.asarray(fit.grid)

    def members(function: Callable[..., Tree]) -> Callable[..., Tree]:
        return lambda *own: jax.vmap(lambda c, own: function(*c, *own), (axes, -1), -1)(
            context, (sub, *own)
        )

    def equations(s: Array) -> Callable[[Array, Array], Array]:
        return members(lambda _, system, sub, u, du: point_residuals(system, sub, s, u, du))

    def update(
        s: Array, share: Array, G: Any, learner: Learner, count: Array
    ) -> tuple[Learner, Array]:
        def summed(weights: Weights) -> tuple[Array, Array]:
            costs = cost(
                residual_vector(
                    fit.form, fit.effective(weights), sub, s, share, G, trained_networks
                )
            )
            return costs.sum(), costs

        def with_cost(
            function: Any, method: Descent, system: System, sub: Subdomain, *given: Tree
        ) -> Tree:
            own_cost = lambda weights: cost(method.fit.residuals(system, sub, weights, s, share))[0]
            return function(method.optimizer, own_cost, *given)

        gradient, value = jax.grad(summed, has_aux=True)(learner.weights)
        each = lambda function: members(partial(with_cost, function))
        steps, state = method.optimizer.update(
            each, count, value, gradient, learner.optimizer, learner.weights
        )
        return Learner(optax.apply_updates(learner.weights, steps), state, learner.history), value

    like_u = jnp.zeros((points, *sub.u0.shape))
    on_grid = None if method.single else hoisted(equations(grid), like_u, like_u)

    def one_point(i: Array, carry: tuple[Learner, Array, Array]) -> tuple[Learner, Array, Array]:
        learner, count, costs = carry
        s, share = grid[i][None], jnp.ones(1)
        if fit.form.kind == "mtsm":
            s, share = jnp.append(0, s), jnp.append(0, share)
        learner, value = update(s, share, equations(s), learner, count)
        return learner, count + 1, costs + value

    def one_epoch(epoch: Array, carry: tuple[Learner, Array]) -> tuple[Learner, Array]:
        learner, count = carry
        playing = epoch // method.epochs + 1 if method.incremental else points
        if method.single:
            start = learner, count, jnp.zeros_like(sub.length)
            learner, count, costs = lax.fori_loop(0, playing, one_point, start)
            value = costs / playing
        else:
            share = (jnp.arange(points) < playing) / jnp.asarray(playing, grid.dtype)
            learner, value = update(grid, share, on_grid, learner, count)
            count += 1
        if method.history:
            slot = epoch // history_stride(method.all_epochs)
            learner = learner._replace(
                history=lax.dynamic_update_index_in_dim(learner.history, value, slot, 0)
            )
        return learner, count

    return lax.fori_loop(first, last, one_epoch, (learner, updates))


def history_stride(epochs: Array) -> Array:
    """The history keeps the last of every so many epochs."""
    return (epochs - 1) // HISTORY_SIZE + 1
