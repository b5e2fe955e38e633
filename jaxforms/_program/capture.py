"""Functions as data: a hashable structure, and the numbers that it closes over.

JAX caches by function identity. That recompiles for every new lambda, and keeps the old
value of a global that has changed. Here a function is traced afresh, its numbers become
ordinary inputs, and only its structure decides whether to compile.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Primitive

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Tree
from jaxforms._program.shortcuts import CHEAPER

# Derivative rules are new closures in each trace; the function's source line stands for them.
_RULES = {"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"}

Slot = tuple[str, int]  # ("input" | "const" | "scalar" | "fixed" | "result", position)
Bind = Callable[["Step", list[Array]], Any]


class Step(NamedTuple):
    primitive: Primitive
    params: dict[str, Any]
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]


def bind(step: Step, operands: list[Array]) -> Any:
    """Apply one step, as it was traced or in a cheaper form with the same value."""
    if (cheaper := CHEAPER.get(step.primitive.name)) and (
        result := cheaper(*operands, **step.params)
    ) is not None:
        return result
    return step.primitive.bind(*operands, **step.primitive.get_bind_params(step.params))


@dataclass(frozen=True, eq=False)
class Program:
    """The steps of a function, with inner `jit` calls spelled out."""

    steps: tuple[Step, ...]
    fixed: tuple[Any, ...]
    outputs: tuple[Slot, ...]
    out_tree: Any

    @cached_property
    def _key(self) -> Hashable:
        steps = tuple((s.primitive, _params_key(s.params), s.inputs) for s in self.steps)
        return steps, _key(self.fixed), self.outputs, self.out_tree

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Program) and self._key == other._key)

    def __repr__(self) -> str:
        return f"Program{self._key}"

    def reads(self, position: int) -> bool:
        """Whether the input at `position` is used at all."""
        slot = ("input", position)
        return slot in self.outputs or any(slot in step.inputs for step in self.steps)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Captured:
    """A callable pytree: closed-over arrays and literal floats are its leaves."""

    consts: tuple[Array, ...]
    scalars: Array
    program: Program = field(metadata={"static": True})

    def __call__(self, *args: Tree, bind: Bind = bind) -> Tree:
        return self._finish(self._known(), self.program.steps, args, bind)

    def _known(self) -> dict[Slot, Array]:
        scalars = () if self.scalars is None else list(self.scalars)
        groups = {"const": self.consts, "scalar": scalars, "fixed": self.program.fixed}
        return {(kind, i): x for kind, values in groups.items() for i, x in enumerate(values)}

    def _finish(
        self, known: dict[Slot, Array], steps: Sequence[Step], args: Tree, bind: Bind
    ) -> Tree:
        values = known | {("input", i): x for i, x in enumerate(jax.tree.leaves(args))}
        for step in steps:
            _apply(step, values, bind)
        return self.program.out_tree.unflatten([values[slot] for slot in self.program.outputs])


def _apply(step: Step, values: dict[Slot, Array], bind: Bind) -> None:
    result = bind(step, [values[slot] for slot in step.inputs])
    results = result if step.primitive.multiple_results else [result]
    values.update(zip(step.outputs, results, strict=True))


def capture(function: Callable[..., Tree], *examples: Tree, lift_scalars: bool = True) -> Captured:
    """Trace `function` now, for arguments shaped like `examples`."""
    closed, shape = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
    steps: list[Step] = []
    pools: dict[str, list[Any]] = {"const": [], "scalar": [], "fixed": [], "result": []}

    def add(kind: str, value: Any) -> Slot:
        pools[kind].append(value)
        return kind, len(pools[kind]) - 1

    def spell(closed: Any, inputs: Sequence[Slot], lift: bool) -> tuple[Slot, ...]:
        jaxpr = closed.jaxpr
        slots = dict(zip(jaxpr.invars, inputs, strict=True))
        for var, const in zip(jaxpr.constvars, closed.consts, strict=True):
            # A copy, so that the user's later writes to the array do not reach the problem.
            slots[var] = add("const", const if isinstance(const, jax.Array) else np.array(const))

        def read(atom: Any, exponent: bool = False) -> Slot:
            if not isinstance(atom, Literal):
                return slots[atom]
            is_real = atom.aval.shape == () and atom.aval.dtype == real_dtype()
            # Known exponents compile to cheaper code.
            liftable = lift and is_real and not (exponent and 2 * float(atom.val) % 1 == 0)
            return add("scalar" if liftable else "fixed", atom.val)

        for eqn in jaxpr.eqns:
            is_power = eqn.primitive.name == "pow"
            operands = tuple(read(x, is_power and i == 1) for i, x in enumerate(eqn.invars))
            if eqn.primitive.name == "jit":
                results = spell(eqn.params["jaxpr"], operands, False)
            else:
                results = tuple(add("result", None) for _ in eqn.outvars)
                steps.append(Step(eqn.primitive, eqn.params, operands, results))
            slots.update(zip(eqn.outvars, results, strict=True))
        return tuple(map(read, jaxpr.outvars))

    outputs = spell(closed, [("input", i) for i in range(len(closed.in_avals))], lift_scalars)
    program = Program(tuple(steps), tuple(pools["fixed"]), outputs, jax.tree.structure(shape))
    scalars = np.array(pools["scalar"], real_dtype()) if pools["scalar"] else None
    return Captured(tuple(pools["const"]), scalars, program)


def _params_key(params: dict[str, Any]) -> Hashable:
    key = tuple((name, _key(value)) for name, value in params.items() if name not in _RULES)
    if _RULES & params.keys():
        return key, params["call_jaxpr"].jaxpr.debug_info.func_src_info
    return key


def _key(value: Any) -> Hashable:
    if isinstance(value, ClosedJaxpr):
        return _jaxpr_key(value.jaxpr), _key(value.consts)
    if isinstance(value, Jaxpr):
        return _jaxpr_key(value)
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    if isinstance(value, jax.core.Tracer):
        return id(value)
    if isinstance(value, float | complex) or hasattr(value, "__array__"):
        array = np.asarray(value)
        return array.shape, array.dtype, array.tobytes()
    return value if isinstance(value, Hashable) else id(value)


def _jaxpr_key(jaxpr: Any) -> Hashable:
    numbers: dict[Any, int] = {}

    def name(atom: Any) -> Hashable:
        if isinstance(atom, Literal):
            return _key(atom.val)
        return numbers.setdefault(atom, len(numbers)), atom.aval

    def names(atoms: Sequence[Any]) -> Hashable:
        return tuple(map(name, atoms))

    inputs = names([*jaxpr.constvars, *jaxpr.invars])
    steps = tuple(
        (eqn.primitive, _params_key(eqn.params), names(eqn.invars), names(eqn.outvars))
        for eqn in jaxpr.eqns
    )
    return inputs, steps, names(jaxpr.outvars)
