"""The weights from which training starts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxforms._base.types import Integer, Scalar
from jaxforms._inputs.checks import as_count, as_real
from jaxforms._program.tracers import is_traced
from jaxforms.forms._form import Form, require_form, with_defaults
from jaxforms.forms._network import Weights, split_weights

_MOST_SEED = 2**32 - 1


@dataclass(frozen=True)
class Constant:
    """Start every weight of every subdomain at `value`."""

    value: Any

    def __post_init__(self) -> None:
        as_start(self)


@dataclass(frozen=True)
class Uniform:
    """Start from weights drawn uniformly from [`low`, `high`], the same in every subdomain.

    The same `seed` gives the same weights. It may be traced, so `jax.vmap` can vary it.
    """

    low: Any
    high: Any
    seed: Any = 0

    def __post_init__(self) -> None:
        start = as_start(self)
        if not is_traced(start.low, start.high) and start.low > start.high:
            raise ValueError(f"Uniform needs low <= high, got {self.low} and {self.high}")


class Start(NamedTuple):
    """Either start as numbers, so that constant and random ones share a compilation."""

    low: Scalar
    high: Scalar
    seed: Integer


def as_start(init: Any) -> Start:
    match init:
        case Start():
            return init
        case Constant():
            value = as_real(init.value, "the value of Constant")
            return Start(low=value, high=value, seed=np.uint32(0))
        case Uniform():
            low, high = as_real(init.low, "low"), as_real(init.high, "high")
            return Start(low=low, high=high, seed=_as_seed(init.seed))
    raise TypeError(f"init must be Constant(value) or Uniform(low, high), got {init!r}")


def _as_seed(seed: Any) -> Integer:
    if is_traced(seed):
        return seed.astype(np.uint32)
    return np.uint32(as_count(seed, "seed", 0, _MOST_SEED))


def initial_weights(form: Form, init: Constant | Uniform | Start, states: int = 1) -> Weights:
    """The weights with which `init` starts a form for so many real `states`.

    Where `form` leaves them open, the order is 3 and there are 5 neurons, as in the paper.
    Network k gets the same draw whatever the order.
    """
    require_form(form)
    form, start = with_defaults(form), as_start(init)
    shape = 3 * form.hidden + 1, as_count(states, "states", 1)
    key = jax.random.key(start.seed)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(form.order))
    unit = jax.vmap(lambda key: jax.random.uniform(key, shape))(keys)
    return split_weights(start.low + (start.high - start.low) * unit)
