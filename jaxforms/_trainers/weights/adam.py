"""`Adam` and `Optax`, as users choose them: gradient descent on all weights."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from jaxforms._base.capacity import MOST_COUNTED
from jaxforms._inputs.checks import as_choice, as_count, as_real, as_switch
from jaxforms._program.capture import capture
from jaxforms._trainers.base import Request
from jaxforms._trainers.weights.descent import Descent
from jaxforms._trainers.weights.epochs import Regime
from jaxforms._trainers.weights.objective import Objective
from jaxforms._trainers.weights.optimizers import AdamOptimizer, OptaxOptimizer, Optimizer
from jaxforms.forms import Constant
from jaxforms.forms._form import PAPER_ORDER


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
            incremental=as_switch(self.incremental, "incremental"),
            history=as_switch(self.history, "history"),
        )

    def _optimizer(self, objective: Objective, states: int) -> Optimizer:
        raise NotImplementedError

    def _set_up(self, request: Request) -> Descent:
        objective = Objective.of(request, order=PAPER_ORDER, init=Constant(0.0))
        regime = Regime(
            single=self.batch == "single", incremental=self.incremental, history=self.history
        )
        most_updates_each = objective.points ** (regime.incremental + regime.single)
        as_count(self.epochs, "epochs", 1, MOST_COUNTED // most_updates_each)
        return Descent(
            objective=objective,
            optimizer=self._optimizer(objective, request.states),
            stage_epochs=np.int32(self.epochs),
            regime=regime,
        )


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

    _masks_orders: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.learning_rate):
            as_real(self.learning_rate, "learning_rate", positive=True)

    def _optimizer(self, objective: Objective, states: int) -> Optimizer:
        if callable(self.learning_rate):
            return AdamOptimizer(rate=capture(self.learning_rate, np.int32(0)))
        return AdamOptimizer(rate=as_real(self.learning_rate, "learning_rate"))


@dataclass(frozen=True)
class Optax(_Epochs):
    """Train all weights with any optax `optimizer`. The other parameters are those of `Adam`."""

    optimizer: Any
    epochs: Any
    _: KW_ONLY
    batch: str = "full"
    incremental: bool = False
    history: bool = False

    # An optimiser may couple the weights, through a norm for instance.
    _masks_orders: ClassVar[bool] = False

    def __post_init__(self) -> None:
        # Not all of optax's optimisers are of one class: `MultiSteps` only has the two methods.
        has_methods = all(callable(getattr(self.optimizer, x, None)) for x in ("init", "update"))
        if not has_methods or isinstance(self.optimizer, type):
            raise TypeError(f"optimizer must be like optax.sgd(0.01), got {self.optimizer!r}")
        super().__post_init__()

    def _optimizer(self, objective: Objective, states: int) -> Optimizer:
        return OptaxOptimizer.of(self.optimizer, objective.form, states)
