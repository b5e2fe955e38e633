"""The paper's trainer: gradient descent on all weights."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import numpy as np
import optax

from jaxforms._base.precision import real_dtype
from jaxforms._program.capture import capture
from jaxforms.inputs import as_choice, as_count, as_real
from jaxforms.network import Constant, Weights
from jaxforms.trainers.all_weights import Fit
from jaxforms.trainers.base import Request
from jaxforms.trainers.descent import Descent
from jaxforms.trainers.optimizers import AdamOptimizer, OptaxOptimizer, Optimizer


class _Epochs:
    """The options that `Adam` and `Optax` share."""

    epochs: Any
    batch: str
    incremental: bool
    history: bool

    def __post_init__(self) -> None:
        vars(self).update(
            epochs=as_count(self.epochs, "epochs", 1),
            batch=as_choice(self.batch, "batch", ("full", "single")),
            incremental=as_choice(self.incremental, "incremental", (False, True)),
            history=as_choice(self.history, "history", (False, True)),
        )

    def default_rtol(self) -> None:
        return None

    def _optimizer(self, fit: Fit, states: int) -> Optimizer:
        raise NotImplementedError

    def set_up(self, request: Request) -> Descent:
        fit = Fit.of(request, 3, Constant(0.0))
        repeats = fit.points ** (self.incremental + (self.batch == "single"))
        as_count(self.epochs, "epochs", 1, (2**31 - 1) // repeats)
        optimizer = self._optimizer(fit, request.states)
        options = self.batch == "single", self.incremental, self.history
        return Descent(fit, optimizer, np.int32(self.epochs), *options)


@dataclass(frozen=True)
class Adam(_Epochs):
    """Train all weights with `optax`'s Adam, as the paper does.

    The default form has order 3 and 5 neurons, on 10 uniform points, from `Constant(0)`.
    Weights and moments start afresh in each subdomain.

    Parameters
    ----------
    epochs
        Passes over the training points, for each subdomain and stage.
    learning_rate
        A number, or an optax schedule of the number of updates.
    batch
        ``"full"`` updates once per epoch, on the mean cost; ``"single"`` once per point.
    incremental
        Train in stages: on the first point, then on the first two, and so on.
    history
        Keep the cost at up to 200 evenly spaced epochs, as `Solution.history`.
    """

    epochs: Any
    _: KW_ONLY
    learning_rate: Any = 1e-3
    batch: str = "full"
    incremental: bool = False
    history: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.learning_rate):
            as_real(self.learning_rate, "learning_rate", positive=True)

    def _optimizer(self, fit: Fit, states: int) -> Optimizer:
        rate = self.learning_rate
        return AdamOptimizer(
            capture(rate, np.int32(0)) if callable(rate) else as_real(rate, "learning_rate")
        )


@dataclass(frozen=True)
class Optax(_Epochs):
    """Train all weights with any optax `optimizer`. The other parameters are those of `Adam`."""

    optimizer: Any
    epochs: Any
    _: KW_ONLY
    batch: str = "full"
    incremental: bool = False
    history: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.optimizer, optax.GradientTransformation):
            raise TypeError(f"optimizer must be like optax.sgd(0.01), got {self.optimizer!r}")
        super().__post_init__()

    def _optimizer(self, fit: Fit, states: int) -> Optimizer:
        m, H = fit.form.order, fit.form.hidden
        shapes = [(m, H, states)] * 3 + [(m, states)]
        weights = Weights(*(jax.ShapeDtypeStruct(shape, real_dtype()) for shape in shapes))
        return OptaxOptimizer.of(self.optimizer, weights)
