"""Optax optimisers as pytrees, acting on weights that have members on the last axis."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Integer, Scalar, Tree
from jaxforms._inputs.checks import is_key
from jaxforms._program.capture import Captured, capture
from jaxforms.forms import Form, Weights

Cost = Callable[[Weights], Scalar]
# each(function)(*arrays) calls function(optimizer, cost, *arrays) with each member's own.
Each = Callable[[Callable[..., Tree]], Callable[..., Tree]]


class Progress(NamedTuple):
    """Where training stands before an update."""

    cost: Float[Array, "*members"]
    gradient: Weights
    state: Tree  # the optimiser's
    weights: Weights


class Optimizer(Protocol):
    def init(self, weights: Weights) -> Tree:
        """The state for one member."""

    def update(self, each: Each, count: Integer, progress: Progress) -> tuple[Weights, Tree]:
        """The change of the weights, and the new state, for all members after `count` updates."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdamOptimizer:
    """Adam acts on each weight alone, so one call serves all members."""

    rate: Scalar | Captured  # a number, or a schedule

    def init(self, weights: Weights) -> Tree:
        state = optax.scale_by_adam().init(weights)
        return state.mu, state.nu

    def update(self, each: Each, count: Integer, progress: Progress) -> tuple[Weights, Tree]:
        state = optax.ScaleByAdamState(count, *progress.state)
        steps, state = optax.scale_by_adam().update(progress.gradient, state)
        rate = each(lambda own, _: own.rate(count) if callable(own.rate) else own.rate)()
        return jax.tree.map(lambda step: -rate * step, steps), (state.mu, state.nu)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OptaxOptimizer:
    """Any optimiser. It is captured, so that another one built alike compiles nothing.

    One with a line search calls back into the cost, so it is kept as `searching`. Its capture,
    made with a stand-in for the cost, then only tells it from other optimisers.
    """

    captured_init: Captured
    captured_update: Captured
    searching: Any = field(metadata={"static": True, "digest": False})

    @classmethod
    def of(cls, optimizer: Any, form: Form, states: int) -> OptaxOptimizer:
        optimizer = optax.with_extra_args_support(optimizer)
        calls = []

        def stand_in(weights: Weights) -> Scalar:
            calls.append(True)
            return weights.rho.sum()

        neurons, biases = _shaped(form.order, form.hidden, states), _shaped(form.order, states)
        weights = Weights(nu=neurons, eta=neurons, rho=neurons, gamma=biases)
        init = capture(lambda weights: _as_arrays(optimizer.init(weights)), weights)
        example = Progress(
            cost=_shaped(), gradient=weights, state=jax.eval_shape(init, weights), weights=weights
        )
        update = capture(lambda progress: _update(optimizer, stand_in, progress), example)
        return cls(init, update, searching=optimizer if calls else None)

    def init(self, weights: Weights) -> Tree:
        return self.captured_init(weights)

    def update(self, each: Each, count: Integer, progress: Progress) -> tuple[Weights, Tree]:
        def for_member(own: OptaxOptimizer, cost: Cost, progress: Progress) -> Tree:
            if own.searching is None:
                return own.captured_update(progress)
            return _update(own.searching, cost, progress)

        return each(for_member)(progress)


def _shaped(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, real_dtype())


def _update(optimizer: Any, cost: Cost, progress: Progress) -> tuple[Weights, list[Array]]:
    value, gradient, arrays, weights = progress
    state = _from_arrays(arrays, like=jax.eval_shape(optimizer.init, weights))
    steps, state = optimizer.update(
        gradient, state, weights, value=value, grad=gradient, value_fn=cost
    )
    return steps, _as_arrays(state)


def _as_arrays(state: Tree) -> list[Array]:
    """The state as plain arrays, which is how it waits between compiled chunks."""
    return [jax.random.key_data(x) if is_key(x) else jnp.asarray(x) for x in jax.tree.leaves(state)]


def _from_arrays(arrays: list[Array], like: Tree) -> Tree:
    shapes, tree = jax.tree.flatten(like)
    pairs = zip(arrays, shapes, strict=True)
    return tree.unflatten([jax.random.wrap_key_data(x) if is_key(y) else x for x, y in pairs])
