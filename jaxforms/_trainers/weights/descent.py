"""The method behind `Adam` and `Optax`: so many epochs on each subdomain, with pauses."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax

from jaxforms._base.types import Integer, Scalar, Tree
from jaxforms._problem.system import System
from jaxforms._program.members import largest
from jaxforms._trainers.base import Task, Traits, Trial
from jaxforms._trainers.weights.epochs import Course, Learner, Regime, Setting, run_epochs
from jaxforms._trainers.weights.objective import Objective
from jaxforms._trainers.weights.optimizers import AdamOptimizer, Optimizer
from jaxforms._trainers.weights.verdict import judge

HISTORY_SIZE = 200
_ERROR_ORDER = 3  # training, not the order of the form, limits the error


class Memory(NamedTuple):
    learner: Learner
    epoch: Integer  # the next one, counted across the stages
    updates: Integer


def history_stride(epochs: Integer | int) -> Integer | int:
    """The history keeps the last of every so many epochs."""
    return (epochs - 1) // HISTORY_SIZE + 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Descent:
    objective: Objective
    optimizer: Optimizer
    stage_epochs: Integer
    regime: Regime = field(metadata={"static": True})

    @property
    def traits(self) -> Traits:
        history_size = HISTORY_SIZE if self.regime.history else 0
        return self.objective.traits(default_rtol=None, lockstep=True, history_size=history_size)

    @property
    def epochs(self) -> Integer:
        return self.stage_epochs * (self.objective.points if self.regime.incremental else 1)

    def equations(self) -> None:
        return None

    def for_members(self, values: Mapping[str, Tree]) -> Self:
        optimizer = self.optimizer
        if "learning_rate" in values:
            optimizer = AdamOptimizer(rate=values["learning_rate"])
        return replace(self, objective=self.objective.for_members(values), optimizer=optimizer)

    def init(self, system: System) -> Memory:
        weights = self.objective.initial(system)
        learner = Learner(
            weights=weights,
            optimizer_state=self.optimizer.init(weights),
            history=jnp.zeros(self.traits.history_size),
        )
        return Memory(learner=learner, epoch=jnp.int32(0), updates=jnp.int32(0))

    def train(
        self, system: System, task: Task, memory: Memory, fuel: Scalar
    ) -> tuple[Memory, Trial]:
        # These are equal for all members; `largest` lets `vmap` know.
        first, epochs = largest(memory.epoch), largest(self.epochs)
        last = first + jnp.minimum(jnp.ceil(largest(fuel)), epochs - first).astype(jnp.int32)
        course = Course(
            first=first,
            last=last,
            updates=largest(memory.updates),
            stage_epochs=largest(self.stage_epochs),
            history_stride=history_stride(epochs),
        )
        setting = Setting(
            system=system, objective=self.objective, optimizer=self.optimizer, regime=self.regime
        )
        learner, updates = run_epochs(setting, task, memory.learner, course)
        done = last == epochs
        trial = judge(
            self.objective,
            system,
            task,
            learner.weights,
            done=done,
            error_order=_ERROR_ORDER,
            iterations=last - first,
            history=learner.history,
        )
        paused = Memory(learner=learner, epoch=last, updates=updates)
        return lax.cond(done, lambda: self.init(system), lambda: paused), trial
