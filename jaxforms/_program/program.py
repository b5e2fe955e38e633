"""The formula of a traced function, as a flat list of steps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from jax import Array
from jax.tree_util import PyTreeDef

from jaxforms._program import names
from jaxforms._program.digest import ComparedByDigest
from jaxforms._program.steps import Slot, Step


@dataclass(frozen=True, eq=False, repr=False)
class Program(ComparedByDigest):
    """The steps of a function, with inner `jit` calls spelled out.

    Equal programs compute the same values and derivatives from the same inputs, consts and scalars.
    """

    steps: tuple[Step, ...]
    fixed: tuple[Array, ...]  # the values of the slots of that kind
    outputs: tuple[Slot, ...]
    out_tree: PyTreeDef

    def __repr__(self) -> str:
        return f"Program({len(self.steps)} steps, digest {self.digest.text})"

    def reads(self, position: int) -> bool:
        """Whether the input at `position` is used at all."""
        slot = Slot("input", position)
        return slot in self.outputs or any(slot in step.inputs for step in self.steps)

    def pruned(self, keep_effects: bool) -> Program:
        """Without the steps that no output needs."""
        needed, steps = set(self.outputs), []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.outputs) or (keep_effects and step.effects):
                needed.update(step.inputs)
                steps.append(step)
        return replace(self, steps=tuple(reversed(steps)))

    @property
    def differentiated(self) -> set[Slot]:
        """The values that reach an output without passing a `stop_gradient`."""
        reached = set(self.outputs)
        for step in reversed(self.steps):
            if step.name != names.STOP_GRADIENT and not reached.isdisjoint(step.outputs):
                reached.update(step.inputs)
        return reached

    def depending_on(self, positions: Iterable[int]) -> set[Slot]:
        """The inputs at `positions`, and the results of all steps that they reach."""
        reached = {Slot("input", position) for position in positions}
        for step in self.steps:
            if not reached.isdisjoint(step.inputs):
                reached.update(step.outputs)
        return reached
