"""Tracing the user's functions on flat states, with errors that name the fix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from types import FunctionType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Tree
from jaxforms._program.capture import Captured, capture
from jaxforms._program.tracers import namespace
from jaxforms.events import Event
from jaxforms.inputs import as_array, is_numeric, like_state
from jaxforms.packing import Packing
from jaxforms.system import EventKind, Functions, Signature

Function = Callable[..., Any]

_UNTRACEABLE = {
    jax.errors.TracerBoolConversionError: (
        "it branches on a traced value with `if`, `and`, `min` or `max`. Use jnp.where, "
        "jnp.minimum or jnp.maximum (or lax.cond), and give the time of a switch as a breakpoint"
    ),
    jax.errors.TracerArrayConversionError: (
        "it passes a traced value to NumPy. Use jax.numpy: jnp.sin for numpy.sin, jnp.array for "
        "numpy.array"
    ),
    jax.errors.ConcretizationTypeError: (
        "it turns a traced value into a Python number, as math.sin, float() and assignment into "
        "a NumPy array do. Use jax.numpy: jnp.sin for math.sin, and return a list or jnp.array"
    ),
}


class Source(NamedTuple):
    """The Python functions of a problem."""

    equation: Function
    explicit: bool
    second_order: bool
    invariants: Function | None
    events: tuple[Event, ...]
    jump_resets: tuple[Function, ...]


class _NeedsComplex(Exception):
    """A function returned complex values for the real leaves that it lists."""


@dataclass(frozen=True, eq=False)
class _Other:
    """A leaf of `args` that is not traced. An arbitrary object is equal only to itself."""

    value: Any

    @property
    def is_constant(self) -> bool:
        return isinstance(self.value, str | int | Enum | FunctionType)

    def _key(self) -> Any:
        return (type(self.value), self.value) if self.is_constant else id(self.value)

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Other) and self._key() == other._key()


class Frame(NamedTuple):
    """The part of `args` that is not traced: its structure, and leaves that are not numbers."""

    tree: Any
    others: tuple[_Other | None, ...]  # None where a traced number belongs
    whole_numbers: bool

    def fill(self, numbers: Sequence[Array]) -> tuple[Any, ...]:
        supply = iter(numbers)
        return self.tree.unflatten([next(supply) if x is None else x.value for x in self.others])

    @property
    def is_constant(self) -> bool:
        """Whether nothing in it can have been changed in place."""
        return all(x is None or x.is_constant for x in self.others)


def split_args(args: tuple[Any, ...], whole_numbers: bool) -> tuple[list[Array], Frame]:
    """The traced numbers in `args`, and the rest.

    Integers become floats, so that `1` and `1.5` share one compilation. With `whole_numbers`
    they do not, and Python integers are not traced: they can then be an index or a shape.
    """
    leaves, tree = jax.tree.flatten(args)
    plain, kept = (int, "biu") if whole_numbers else (bool, "b")
    others = tuple(
        None if is_numeric(x) and not isinstance(x, plain) else _Other(x) for x in leaves
    )
    arrays = [namespace(x).asarray(x) for x, other in zip(leaves, others, strict=True) if not other]
    numbers = [x if x.dtype.kind in kept else as_array(x, "args") for x in arrays]
    return numbers, Frame(tree, others, whole_numbers)


def flatten(
    source: Source, state: Tree, args: tuple[Any, ...]
) -> tuple[Functions, Signature, bool]:
    """Trace all functions. The last result tells whether `args` needed whole numbers."""
    packing = Packing.of(state)
    while True:
        try:
            try:
                return *_Tracer(source, packing, *split_args(args, False)).all(), False
            except (TypeError, IndexError, ValueError):
                if not any(is_numeric(x) and _is_whole(x) for x in jax.tree.leaves(args)):
                    raise
            return *_Tracer(source, packing, *split_args(args, True)).all(), True
        except _NeedsComplex as needs:
            dtypes = zip(packing.dtypes, needs.args, strict=True)
            promoted = tuple(np.result_type(old, 1j) if new else old for old, new in dtypes)
            packing = Packing(packing.tree, packing.shapes, promoted)


def _is_whole(leaf: Any) -> bool:
    return namespace(leaf).asarray(leaf).dtype.kind in "iu"


class _Tracer:
    def __init__(
        self, source: Source, packing: Packing, numbers: list[Array], frame: Frame
    ) -> None:
        self.source, self.packing, self.numbers, self.frame = source, packing, numbers, frame
        self.t = jax.ShapeDtypeStruct((), real_dtype())
        self.u = jax.ShapeDtypeStruct((packing.size,), real_dtype())

    def all(self) -> tuple[Functions, Signature]:
        source, t, u, numbers = self.source, self.t, self.u, self.numbers
        functions = Functions(
            capture(self.slope, t, u, numbers)
            if source.explicit
            else capture(self.residual, t, u, u, numbers),
            capture(self.invariants, u, numbers) if source.invariants else None,
            capture(self.events, t, u, numbers) if source.events else None,
            tuple(self.reset(event.reset) if event.reset else None for event in source.events),
            tuple(map(self.reset, source.jump_resets)),
        )
        _require_forward_mode(functions.equation, t, *[u] * (2 - source.explicit), numbers=numbers)
        kinds = tuple(EventKind(event.terminal, event.direction) for event in source.events)
        return functions, Signature(self.packing, source.explicit, source.second_order, kinds)

    def call(self, function: Any, name: str, leading: Sequence[Any], numbers: list[Array]) -> Any:
        args = self.frame.fill(numbers)
        try:
            result = function(*leading, *args)
        except (TypeError, ValueError) as error:
            # NumPy wraps the tracer's complaint when it is assigned into an array.
            for kind, advice in _UNTRACEABLE.items():
                if isinstance(error, kind) or isinstance(error.__cause__, kind):
                    raise TypeError(f"JAX cannot trace {name}: {advice}.") from error
            error.add_note(
                f"jaxforms called {name} with {len(leading)} leading arguments (time, then "
                f"the state) and {len(args)} from `args`."
            )
            raise
        if result is None:
            raise TypeError(f"{name} returned None: it must return its result")
        return result

    def state(self, u: Array) -> tuple[Tree, ...]:
        state = self.packing.unpack(u)
        return state if self.source.second_order else (state,)

    def pack(self, state: Tree) -> Array:
        is_complex = [leaf.dtype.kind == "c" for leaf in jax.tree.leaves(state)]
        if any(
            new and old.kind != "c"
            for new, old in zip(is_complex, self.packing.dtypes, strict=True)
        ):
            raise _NeedsComplex(*is_complex)
        return self.packing.pack(state)

    def slope(self, t: Array, u: Array, numbers: list[Array]) -> Array:
        state = self.state(u)
        result = self.call(self.source.equation, "f", (t, *state), numbers)
        slope = like_state(result, state[0], "the result of f")
        return self.pack((state[1], slope) if self.source.second_order else slope)

    def residual(self, t: Array, u: Array, du: Array, numbers: list[Array]) -> Array:
        result = self.call(self.source.equation, "g", (t, *self.state(u), *self.state(du)), numbers)
        rows = _real_rows(result, "the result of g")
        if rows.size == self.packing.size:
            return rows
        if self.packing.partner is None and any(map(jnp.iscomplexobj, jax.tree.leaves(result))):
            raise _NeedsComplex(*[True] * len(self.packing.shapes))
        raise ValueError(
            f"the result of g has the wrong shape: {rows.size} real equations for "
            f"{self.packing.size} real unknowns. Return one residual for each component of u0"
        )

    def invariants(self, u: Array, numbers: list[Array]) -> Array:
        result = self.call(self.source.invariants, "invariants", self.state(u), numbers)
        return _real_rows(result, "the result of invariants")

    def events(self, t: Array, u: Array, numbers: list[Array]) -> Array:
        values = []
        for k, event in enumerate(self.source.events):
            value = jnp.asarray(self.call(event.fn, f"event {k}", (t, *self.state(u)), numbers))
            if value.size != 1 or value.dtype.kind not in "fiu":
                raise ValueError(
                    f"event {k} must return one real number that crosses zero, such as `u - 1`; "
                    f"got {value.dtype} of shape {value.shape}"
                )
            values.append(value.reshape(()).astype(real_dtype()))
        return jnp.stack(values)

    def reset(self, function: Function) -> Captured:
        def flat(t: Array, u: Array, numbers: list[Array]) -> Array:
            result = self.call(function, "reset", (t, *self.state(u)), numbers)
            return self.pack(like_state(result, self.packing.unpack(u), "the result of reset"))

        return capture(flat, self.t, self.u, self.numbers)


def _real_rows(result: Tree, name: str) -> Array:
    arrays = [as_array(leaf, name) for leaf in jax.tree.leaves(result)]
    return jnp.asarray(Packing.of(arrays).pack(arrays))


def _require_forward_mode(equation: Captured, *leading: Any, numbers: list[Array]) -> None:
    if any(
        step.primitive.name.endswith(("custom_vjp_call", "_callback"))
        for step in equation.program.steps
    ):
        try:
            slope = lambda *at: jax.jvp(lambda *at: equation(*at, numbers), at, at)
            jax.jit(slope).lower(*leading)
        except (TypeError, ValueError) as error:
            raise TypeError(
                "the equation must be differentiable in forward mode, for its Jacobian: give its "
                "callback or custom_vjp function a jax.custom_jvp rule"
            ) from error
