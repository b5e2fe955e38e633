"""The user's functions, captured as functions of one flat real state."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.trees import shapes_of
from jaxforms._base.types import Scalar, Tree, Vector
from jaxforms._inputs.checks import as_array
from jaxforms._inputs.packing import Packing
from jaxforms._inputs.states import like_state
from jaxforms._problem.args import Frame, holds_integers, split_args
from jaxforms._problem.calls import Function, call
from jaxforms._problem.events import Event
from jaxforms._problem.switches import insides_of, with_switches
from jaxforms._problem.system import EventKind, Functions, Signature
from jaxforms._program.capture import Captured, capture


class Source(NamedTuple):
    """The Python functions of a problem."""

    equation: Function
    explicit: bool
    second_order: bool
    invariants: Function | None
    events: tuple[Event, ...]
    jump_resets: tuple[Function, ...]


class Flattened(NamedTuple):
    functions: Functions
    signature: Signature
    numbers: list[Array]  # of `args`
    frame: Frame


class _NeedsComplex(Exception):
    """A function returned complex values for real leaves. It has a flag for each leaf."""


def flatten(source: Source, state: Tree, args: tuple[Any, ...]) -> Flattened:
    """Capture all functions. A real leaf of the state becomes complex if they make it so."""
    packing = Packing.of(state)
    while True:
        try:
            return _flatten_with_any_integers(source, packing, args)
        except _NeedsComplex as needs:
            pairs = zip(packing.dtypes, needs.args, strict=True)
            dtypes = tuple(np.result_type(old, 1j) if flag else old for old, flag in pairs)
            packing = replace(packing, dtypes=dtypes)


def _flatten_with_any_integers(
    source: Source, packing: Packing, args: tuple[Any, ...]
) -> Flattened:
    """The integers in `args` are first taken for floats, and kept only if that fails."""
    try:
        return _Flattener(source, packing, *split_args(args, keep_integers=False)).flatten()
    except TypeError, IndexError, ValueError:
        if not holds_integers(args):
            raise
    return _Flattener(source, packing, *split_args(args, keep_integers=True)).flatten()


@dataclass(frozen=True)
class _Flattener:
    source: Source
    packing: Packing
    numbers: list[Array]
    frame: Frame

    def flatten(self) -> Flattened:
        source = self.source
        numbers = shapes_of(self.numbers)
        t = jax.ShapeDtypeStruct((), real_dtype())
        u = jax.ShapeDtypeStruct((self.packing.size,), real_dtype())
        states = (u,) if source.explicit else (u, u)

        def captured(reset: Function) -> Captured:
            return capture(lambda *at: self.reset(reset, *at), t, u, numbers)

        equation = capture(self.slope if source.explicit else self.residual, t, *states, numbers)
        _require_jacobian(equation, t, states, numbers)
        equation, switches = with_switches(equation, t, states, numbers)
        events = capture(self.events, t, u, numbers) if source.events else None
        functions = Functions(
            equation=equation,
            switches=switches,
            invariants=capture(self.invariants, u, numbers) if source.invariants else None,
            events=events,
            event_insides=events and insides_of(events, t, u, numbers),
            event_resets=tuple(captured(x.reset) if x.reset else None for x in source.events),
            jump_resets=tuple(map(captured, source.jump_resets)),
        )
        signature = Signature(
            state=self.packing,
            explicit=source.explicit,
            second_order=source.second_order,
            events=tuple(EventKind(x.terminal, x.direction) for x in source.events),
        )
        return Flattened(
            functions=functions, signature=signature, numbers=self.numbers, frame=self.frame
        )

    def slope(self, t: Scalar, u: Vector, numbers: list[Array]) -> Vector:
        state = self._unpack(u)
        result = call(self.source.equation, "f", (t, *state), self.frame.fill(numbers))
        slope = like_state(result, state[0], "the result of f")
        return self._pack((state[1], slope) if self.source.second_order else slope)

    def residual(self, t: Scalar, u: Vector, du: Vector, numbers: list[Array]) -> Vector:
        leading = t, *self._unpack(u), *self._unpack(du)
        result = call(self.source.equation, "g", leading, self.frame.fill(numbers))
        rows = _real_rows(result, "the result of g")
        if rows.size == self.packing.size:
            return rows
        if self.packing.partner is None and any(map(jnp.iscomplexobj, jax.tree.leaves(result))):
            raise _NeedsComplex(*[True] * len(self.packing.shapes))
        raise ValueError(
            f"the result of g has the wrong shape: {rows.size} real equations for "
            f"{self.packing.size} real unknowns. Return one residual for each component of u0"
        )

    def invariants(self, u: Vector, numbers: list[Array]) -> Float[Array, "invariants"]:
        assert self.source.invariants is not None
        args = self.frame.fill(numbers)
        result = call(self.source.invariants, "invariants", self._unpack(u), args)
        return _real_rows(result, "the result of invariants")

    def events(self, t: Scalar, u: Vector, numbers: list[Array]) -> Float[Array, "events"]:
        values = []
        for k, event in enumerate(self.source.events):
            leading, args = (t, *self._unpack(u)), self.frame.fill(numbers)
            value = jnp.asarray(call(event.fn, f"event {k}", leading, args))
            if value.size != 1 or value.dtype.kind not in "fiu":
                raise ValueError(
                    f"event {k} must return one real number that crosses zero, such as `u - 1`; "
                    f"got {value.dtype} of shape {value.shape}"
                )
            values.append(value.reshape(()).astype(real_dtype()))
        return jnp.stack(values)

    def reset(self, function: Function, t: Scalar, u: Vector, numbers: list[Array]) -> Vector:
        result = call(function, "reset", (t, *self._unpack(u)), self.frame.fill(numbers))
        return self._pack(like_state(result, self.packing.unpack(u), "the result of reset"))

    def _unpack(self, u: Vector) -> tuple[Tree, ...]:
        """The state as the user's functions take it: u, and u' if the problem is second order."""
        state = self.packing.unpack(u)
        return state if self.source.second_order else (state,)

    def _pack(self, state: Tree) -> Vector:
        is_complex = [leaf.dtype.kind == "c" for leaf in jax.tree.leaves(state)]
        pairs = zip(is_complex, self.packing.dtypes, strict=True)
        if any(flag and dtype.kind != "c" for flag, dtype in pairs):
            raise _NeedsComplex(*is_complex)
        return self.packing.pack(state)


def _real_rows(result: Tree, name: str) -> Float[Array, "rows"]:
    arrays = [as_array(leaf, name) for leaf in jax.tree.leaves(result)]
    return jnp.asarray(Packing.of(arrays).pack(arrays))


def _require_jacobian(
    equation: Captured, t: Any, states: tuple[Any, ...], numbers: list[Any]
) -> None:
    """Refuse now what would fail deep inside the solver, which differentiates in the states."""
    if not equation.may_lack_forward_rule:
        return

    def tangent(equation: Captured, numbers: list[Array], t: Scalar, *states: Vector) -> Vector:
        return jax.jvp(lambda *states: equation(t, *states, numbers), states, states)[1]

    try:
        jax.jit(tangent).lower(shapes_of(equation), numbers, t, *states)
    except (TypeError, ValueError) as error:
        raise TypeError(
            "the equation must be differentiable in forward mode, for its Jacobian: give its "
            "callback or custom_vjp function a jax.custom_jvp rule"
        ) from error
