"""Functions as data: a hashable formula, and the numbers that it closes over.

JAX caches by function identity. That recompiles for every new lambda, and keeps the old
value of a global that has changed. Here a function is traced afresh, its numbers become
ordinary inputs, and only its formula decides whether to compile.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Tree
from jaxforms._program import names
from jaxforms._program.jaxprs import own_copy, own_literal
from jaxforms._program.program import Program
from jaxforms._program.rules import with_fixed_rules
from jaxforms._program.sharding import plain_tracing
from jaxforms._program.shortcuts import is_cheap_exponent
from jaxforms._program.steps import Bind, Slot, SlotKind, Step, bind, run_step


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Captured:
    """A callable pytree: closed-over arrays and literal floats are its leaves."""

    consts: tuple[Array, ...]
    scalars: Float[Array, "scalars"] | None  # in one array, since each leaf slows every call
    program: Program = field(metadata={"static": True})

    def __call__(self, *args: Tree, bind: Bind = bind) -> Tree:
        values = (
            _in_slots("input", jax.tree.leaves(args))
            | _in_slots("const", self.consts)
            | _in_slots("scalar", () if self.scalars is None else list(self.scalars))
            | _in_slots("fixed", self.program.fixed)
        )
        for step in self.program.steps:
            run_step(step, values, bind)
        return self.program.out_tree.unflatten([values[slot] for slot in self.program.outputs])

    def pruned(self, keep_effects: bool = False) -> Captured:
        """Without the steps that its result does not need."""
        return replace(self, program=self.program.pruned(keep_effects))

    def reads(self, position: int) -> bool:
        """Whether it uses the leaf of its arguments at `position`."""
        return self.program.reads(position)

    @property
    def may_lack_forward_rule(self) -> bool:
        """Whether it holds, at any depth, a `custom_vjp` function or a callback with results."""
        return any(step.may_lack_forward_rule for step in self.program.steps)


def effects_in(tree: Tree) -> frozenset[Any]:
    """The effects of the calls into Python that the captured functions within a pytree make."""
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Captured))
    steps = (step for node in nodes if isinstance(node, Captured) for step in node.program.steps)
    return frozenset().union(*(step.effects for step in steps if step.effects and step.has_effects))


def _in_slots(kind: SlotKind, values: Sequence[Array]) -> dict[Slot, Array]:
    return {Slot(kind, position): value for position, value in enumerate(values)}


def capture(function: Callable[..., Tree], *examples: Tree) -> Captured:
    """Trace `function` now, for arguments shaped like `examples`, so that it can be kept.

    Its literal floats become a leaf, and its custom derivative rules are traced too.
    """
    with plain_tracing():
        return _captured(function, examples, is_kept=True)


def trace(function: Callable[..., Tree], *examples: Tree) -> Captured:
    """A quicker `capture`, for an interpreter that runs the steps at once."""
    return _captured(function, examples, is_kept=False)


def _captured(function: Callable[..., Tree], examples: Sequence[Tree], is_kept: bool) -> Captured:
    # The new lambda keeps JAX from answering with an earlier trace of the same function.
    jaxpr, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
    builder = _Builder(fix_rules=is_kept)
    inputs = [Slot("input", position) for position in range(len(jaxpr.invars))]
    outputs = builder.spell_out(jaxpr, inputs, lift=is_kept)
    program = Program(
        steps=tuple(builder.steps),
        fixed=tuple(builder.values["fixed"]),
        outputs=outputs,
        out_tree=jax.tree.structure(shapes),
    )
    scalars = builder.values["scalar"]
    return Captured(
        consts=tuple(builder.values["const"]),
        scalars=np.array(scalars, real_dtype()) if scalars else None,
        program=program,
    )


class _Builder:
    """Turns a jaxpr into steps, and sorts the numbers in it into slots."""

    def __init__(self, fix_rules: bool) -> None:
        self.fix_rules = fix_rules
        self.steps: list[Step] = []
        self.values: dict[SlotKind, list[Any]] = {"const": [], "scalar": [], "fixed": []}
        self.result_count = 0
        self.real_dtype = real_dtype()
        self.complex_dtype = np.result_type(self.real_dtype, np.complex64)

    def spell_out(self, jaxpr: Jaxpr, inputs: Sequence[Slot], lift: bool) -> tuple[Slot, ...]:
        """Add the steps of a closed jaxpr, and return the slots of its results."""
        consts = [self._store("const", own_copy(const)) for const in jaxpr.consts]
        slots = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *inputs], strict=True))

        def slot_of(atom: Any, reader: JaxprEqn | None) -> Slot:
            return self._literal(atom, reader, lift) if isinstance(atom, Literal) else slots[atom]

        for eqn in jaxpr.eqns:
            operands = tuple([slot_of(atom, eqn) for atom in eqn.invars])
            slots.update(zip(eqn.outvars, self._equation(eqn, operands), strict=True))
        return tuple(slot_of(atom, None) for atom in jaxpr.outvars)

    def _equation(self, eqn: JaxprEqn, operands: tuple[Slot, ...]) -> tuple[Slot, ...]:
        if eqn.primitive.name == names.JIT:
            # Most of these are JAX's own functions, whose literals never change.
            return self.spell_out(eqn.params[names.JIT_BODY], operands, lift=False)
        params = with_fixed_rules(eqn.primitive, eqn.params) if self.fix_rules else eqn.params
        results = self._new_results(len(eqn.outvars))
        step = Step(
            eqn.primitive,
            params,
            inputs=operands,
            outputs=results,
            context=eqn.ctx,
            effects=eqn.effects,
        )
        self.steps.append(step)
        return results

    def _literal(self, literal: Literal, reader: JaxprEqn | None, lift: bool) -> Slot:
        """A float of the working precision is lifted. Any other literal is part of the formula."""
        if lift and literal.aval.shape == ():
            dtype = literal.aval.dtype
            if dtype == self.real_dtype and not _has_shortcut(literal, reader):
                return self._store("scalar", literal.val)
            if dtype == self.complex_dtype and reader is not None:
                return self._lift_complex(complex(literal.val), reader)
        return self._store("fixed", own_literal(literal).val)

    def _lift_complex(self, number: complex, reader: JaxprEqn) -> Slot:
        """Store the two parts among the real scalars, and add a step that joins them."""
        parts = self._store("scalar", number.real), self._store("scalar", number.imag)
        results = self._new_results(1)
        self.steps.append(
            Step(lax.complex_p, params={}, inputs=parts, outputs=results, context=reader.ctx)
        )
        return results[0]

    def _store(self, kind: SlotKind, value: Any) -> Slot:
        self.values[kind].append(value)
        return Slot(kind, len(self.values[kind]) - 1)

    def _new_results(self, count: int) -> tuple[Slot, ...]:
        first, self.result_count = self.result_count, self.result_count + count
        return tuple([Slot("result", position) for position in range(first, self.result_count)])


def _has_shortcut(literal: Literal, reader: JaxprEqn | None) -> bool:
    """Whether it is an exponent that compiles to cheaper code, as long as its value is known."""
    if reader is None or reader.primitive.name != names.POWER:
        return False
    _, exponent = reader.invars
    return literal is exponent and is_cheap_exponent(float(literal.val))
