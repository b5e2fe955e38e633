"""Optax optimisers as pytrees, acting on weights that have members on the last axis."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Tree
from jaxforms._program.capture import Captured, capture
from jaxforms.network import Weights

# each(function)(*arrays) calls function(optimizer, cost_of_weights, *arrays) for every member.
Each = Callable[[Callable[..., Tree]], Callable[..., Tree]]


class Optimizer(Protocol):
    def init(self, weights: Weights) -> Tree:
        """The state for one member."""

    def update(
        self,
        each: Each,
        count: Array,
        value: Array,
        gradient: Weights,
        state: Tree,
        weights: Weights,
    ) -> tuple[Weights, Tree]:
        """The change of the weights, and the new state, for all members."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdamOptimizer:
    """Adam acts on each weight alone, so one call serves all members."""

    rate: Array | Captured

    def init(self, weights: Weights) -> Tree:
        state = optax.scale_by_adam().init(weights)
        return state.mu, state.nu

    def update(
        self,
        each: Each,
        count: Array,
        value: Array,
        gradient: Weights,
        state: Tree,
        weights: Weights,
    ) -> tuple[Weights, Tree]:
        steps, new = optax.scale_by_adam().update(gradient, optax.ScaleByAdamState(count, *state))
        rate = each(lambda own, *_: own.rate(count) if callable(own.rate) else own.rate)(value)
        return jax.tree.map(lambda step: -rate * step, steps), (new.mu, new.nu)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OptaxOptimizer:
    """Any optimiser. It is traced, so that another one built alike compiles nothing.

    One with a line search calls back into the cost, so it is kept as `searching`; its trace,
    made with a stand-in cost, then only tells it from other optimisers.
    """

    traced_init: Captured
    traced_update: Captured
    searching: Any = field(metadata={"static": True})

    @classmethod
    def of(cls, optimizer: optax.GradientTransformation, weights: Weights) -> "OptaxOptimizer":
        optimizer = optax.with_extra_args_support(optimizer)
        searches = []

        def cost(weights: Weights) -> Array:
            searches.append(True)
            return weights.rho.sum()

        init = capture(lambda weights: _portable(optimizer.init(weights)), weights)
        state, value = jax.eval_shape(init, weights), np.zeros((), real_dtype())
        update = capture(
            lambda *given: _update(optimizer, cost, *given), value, weights, state, weights
        )
        return cls(init, update, optimizer if searches else None)

    def init(self, weights: Weights) -> Tree:
        return self.traced_init(weights)

    def update(
        self,
        each: Each,
        count: Array,
        value: Array,
        gradient: Weights,
        state: Tree,
        weights: Weights,
    ) -> tuple[Weights, Tree]:
        def for_member(own: Any, cost: Any, *given: Tree) -> Tree:
            return (
                _update(own.searching, cost, *given) if own.searching else own.traced_update(*given)
            )

        return each(for_member)(value, gradient, state, weights)


def _update(
    optimizer: Any, cost: Any, value: Array, gradient: Weights, state: Tree, weights: Weights
) -> Tree:
    template, tree = jax.tree.flatten(jax.eval_shape(optimizer.init, weights))
    pairs = zip(state, template, strict=True)
    state = tree.unflatten(
        [jax.random.wrap_key_data(x) if _is_key(like) else x for x, like in pairs]
    )
    steps, state = optimizer.update(
        gradient, state, weights, value=value, grad=gradient, value_fn=cost
    )
    return steps, _portable(state)


def _portable(state: Tree) -> list[Array]:
    """The state as plain arrays, which is how it waits between compiled chunks."""
    return [
        jax.random.key_data(x) if _is_key(x) else jnp.asarray(x) for x in jax.tree.leaves(state)
    ]


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)
