"""One operation of a traced function, and how it is applied to values."""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any, Literal, NamedTuple

import jax
from jax import Array
from jax.extend.core import Primitive

from jaxforms._program import names
from jaxforms._program.jaxprs import Params, primitives_in
from jaxforms._program.shortcuts import SHORTCUTS

# An "input" is a leaf of the arguments, and a "result" comes from an earlier step. A "const" is an
# array that the function closes over and a "scalar" a float written in it: both may change without
# a new compilation. A "fixed" number is part of the formula.
SlotKind = Literal["input", "result", "const", "scalar", "fixed"]


class Slot(NamedTuple):
    """The name of a value in a program."""

    kind: SlotKind
    position: int


class Step(NamedTuple):
    """A primitive of JAX, applied to some slots to fill others."""

    primitive: Primitive
    params: Params
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    context: Any  # JAX's settings when it was traced, such as the way to draw random numbers
    effects: Set[Any] = frozenset()  # as JAX tracks them, to keep prints in order

    @property
    def name(self) -> str:
        return self.primitive.name

    @property
    def lacks_forward_rule(self) -> bool:
        """Whether JAX cannot differentiate this very primitive in forward mode."""
        return _lacks_forward_rule(self.name, len(self.outputs))

    @property
    def may_lack_forward_rule(self) -> bool:
        """Whether it is or holds such a primitive, which a derivative may or may not reach."""
        return any(_lacks_forward_rule(*operation) for operation in self._operations())

    @property
    def has_effects(self) -> bool:
        """Whether it is or holds a call into Python that acts on the world, as a print does."""
        return self.holds_any(names.CALLBACKS_WITH_EFFECTS)

    @property
    def has_rule(self) -> bool:
        """Whether it is a function with a derivative rule of its own."""
        return self.name in (names.CUSTOM_JVP, names.CUSTOM_VJP)

    def holds_any(self, primitives: Set[str]) -> bool:
        """Whether it is one of these, or holds one at any depth."""
        return any(name in primitives for name, _ in self._operations())

    def holds_only(self, primitives: Set[str]) -> bool:
        return all(name in primitives for name, _ in self._operations())

    def _operations(self) -> Iterator[tuple[str, int]]:
        return primitives_in(self.primitive, self.params, len(self.outputs))


def _lacks_forward_rule(name: str, results: int) -> bool:
    return name == names.CUSTOM_VJP or (name in names.CALLBACKS and results > 0)


# An interpreter is a function in the place of `bind`. It returns the result of the step, or the
# list of its results if the primitive can have several.
Bind = Callable[[Step, list[Any]], Any]


def bind(step: Step, operands: list[Array]) -> Any:
    """Apply one step, as it was traced or in a cheaper form with the same value."""
    shortcut = SHORTCUTS.get(step.name)
    if shortcut and (result := shortcut(operands, step.params)) is not None:
        return result
    return bind_plainly(step, operands)


def bind_plainly(step: Step, operands: Sequence[Array]) -> Any:
    # The mesh stays the caller's: a sweep runs in a `shard_map` what was traced outside of one.
    mesh = jax.sharding.get_abstract_mesh()
    with step.context.manager, jax.sharding.use_abstract_mesh(mesh):
        return step.primitive.bind(*operands, **step.primitive.get_bind_params(step.params))


def run_step(step: Step, values: dict[Slot, Any], bind: Bind = bind) -> None:
    """Read the operands of a step from `values`, and add its results."""
    result = bind(step, [values[slot] for slot in step.inputs])
    results = result if step.primitive.multiple_results else [result]
    values.update(zip(step.outputs, results, strict=True))
