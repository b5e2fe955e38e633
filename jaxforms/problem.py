"""The kinds of initial value problem."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from jaxforms._base.types import Tree
from jaxforms._program.tracers import is_traced
from jaxforms.events import Event, Jump, require_function
from jaxforms.flatten import Frame, Source, flatten, split_args
from jaxforms.inputs import (
    as_args,
    as_real,
    as_state,
    as_times,
    like_state,
    refuse_unknown,
    require_finite,
)
from jaxforms.packing import Packing
from jaxforms.system import Functions, Signature, System

Function = Callable[..., Any]

_LEAVES = ("t_span", "u0", "du0", "_numbers", "breakpoints", "_jump_times", "_functions")
_STATIC = ("_source", "_signature", "_frame")


class Problem:
    """What all problems share. They are immutable pytrees; `replace` makes a changed copy."""

    _function_name: ClassVar[str] = "f"
    _explicit: ClassVar[bool] = True
    _second_order: ClassVar[bool] = False

    t_span: tuple[Array, Array]
    u0: Tree
    du0: Tree
    _numbers: list[Array]
    breakpoints: Array
    _jump_times: tuple[Array, ...]
    _functions: Functions
    _source: Source
    _signature: Signature
    _frame: Frame

    def _define(
        self,
        equation: Function,
        t_span: Any,
        u0: Any,
        du0: Any,
        args: Any,
        breakpoints: Any,
        jumps: Any,
        events: Any,
        invariants: Any,
        *,
        template: "Problem | None" = None,
    ) -> None:
        require_function(equation, self._function_name)
        if invariants is not None:
            require_function(invariants, "invariants")
        if not hasattr(t_span, "__len__") or len(t_span) != 2:
            raise ValueError(f"t_span must be a pair (start, end), got {t_span!r}")
        u0 = as_state(u0, "u0")
        if du0 is not None or self._second_order:
            du0 = like_state(du0, u0, "du0", broadcast=True)
            require_finite(du0, "du0")
        jumps, events = _several(jumps, Jump, "jumps"), _several(events, Event, "events")
        if not self._explicit and any(event.terminal and event.reset for event in events):
            raise ValueError(
                "a terminal event of an ImplicitODE cannot have a reset, since nothing would make "
                "the new state consistent: apply it to u_end, and start a new problem there"
            )
        resets = tuple(jump.reset for jump in jumps)
        vars(self).update(
            t_span=tuple(as_real(t, "t_span") for t in t_span),
            u0=u0,
            du0=du0,
            breakpoints=as_times(() if breakpoints is None else breakpoints, "breakpoints"),
            _jump_times=tuple(jump.times for jump in jumps),
            _source=Source(
                equation, self._explicit, self._second_order, invariants, events, resets
            ),
        )
        args = as_args(args)
        if template is not None:
            numbers, frame = split_args(args, template._frame.whole_numbers)
            vars(self).update(_numbers=numbers, _frame=frame)
            if self._outline() == template._outline():
                vars(self).update(_functions=template._functions, _signature=template._signature)
                return
        functions, signature, whole_numbers = flatten(self._source, self._state, args)
        numbers, frame = split_args(args, whole_numbers)
        vars(self).update(
            _functions=functions, _signature=signature, _numbers=numbers, _frame=frame
        )

    def _outline(self) -> Any:
        """All that the traces depend on."""
        return self._source, self._frame, Packing.of((self._state, self._numbers))

    @property
    def args(self) -> tuple[Any, ...]:
        return self._frame.fill(self._numbers)

    @property
    def has_static_integers(self) -> bool:
        """Whether the integers in `args` serve as indices or shapes, and so stay integers."""
        return self._frame.whole_numbers

    @property
    def _state(self) -> Tree:
        return (self.u0, self.du0) if self._second_order else self.u0

    @property
    def events(self) -> tuple[Event, ...]:
        return self._source.events

    @property
    def jumps(self) -> tuple[Jump, ...]:
        return tuple(map(Jump, self._jump_times, self._source.jump_resets))

    @property
    def invariants(self) -> Function | None:
        return self._source.invariants

    @cached_property
    def system(self) -> System:
        """The flat form of the problem."""
        pack = self._signature.state.pack
        return System(
            *self.t_span,
            u0=pack(self._state),
            du0=None if self._explicit or self.du0 is None else pack(self.du0),
            args=self._numbers,
            breakpoints=self.breakpoints if self.breakpoints.shape[-1] else None,
            jump_times=self._jump_times,
            functions=self._functions,
            signature=self._signature,
        )

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed. New numbers trace nothing again."""
        names = ["t_span", "u0", "du0", "args", "breakpoints", "jumps", "events", "invariants"]
        fields = {self._function_name: self._source.equation} | {n: getattr(self, n) for n in names}
        allowed = [n for n in fields if n != "du0" or self._second_order or not self._explicit]
        refuse_unknown(changes, allowed, "field")
        new = object.__new__(type(self))
        is_stale = self._function_name in changes or (
            "args" in changes and not self._frame.is_constant
        )
        template = None if is_stale else self
        new._define(*(fields | changes).values(), template=template)
        return new

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"problems are immutable: use .replace({name}=...)")

    def __repr__(self) -> str:
        name = getattr(self._source.equation, "__name__", repr(self._source.equation))
        span = self.t_span if is_traced(self.t_span) else np.asarray(self.t_span).tolist()
        return f"{type(self).__name__}({name}, t_span={span}, u0={self.u0}, args={self.args})"

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        return tuple(vars(self)[n] for n in _LEAVES), tuple(vars(self)[n] for n in _STATIC)

    @classmethod
    def tree_unflatten(cls, static: Sequence[Any], leaves: Sequence[Any]) -> Self:
        new = object.__new__(cls)
        vars(new).update(zip(_LEAVES + _STATIC, (*leaves, *static), strict=True))
        return new

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node_class(cls)


def _several(value: Any, kind: type, name: str) -> tuple[Any, ...]:
    items = () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"{name} must be made with jaxforms.{kind.__name__}(...), got {item!r}")
    return items


class ODE(Problem):
    """The explicit problem u' = f(t, u, *args), u(t0) = u0.

    Parameters
    ----------
    f
        Written with `jax.numpy`; returns the structure and shapes of `u0`. It is traced
        here, so later changes to the globals that it reads do not reach this problem.
    t_span
        (t0, t1); t1 may be before or equal to t0.
    u0
        A number, an array of any shape or a pytree of them, real or complex.
    args
        Extra arguments of `f` and of all other functions of the problem.
    breakpoints
        Times at which `f` is not smooth. No subdomain spans one.
    jumps
        One `Jump` or several.
    events
        One `Event` or several.
    invariants
        ``invariants(u, *args)`` returns the conserved quantities.
    """

    def __init__(
        self,
        f: Function,
        t_span: Any,
        u0: Any,
        args: Any = (),
        *,
        breakpoints: Any = (),
        jumps: Jump | Sequence[Jump] = (),
        events: Event | Sequence[Event] = (),
        invariants: Function | None = None,
    ) -> None:
        self._define(f, t_span, u0, None, args, breakpoints, jumps, events, invariants)

    @property
    def f(self) -> Function:
        return self._source.equation


class ImplicitODE(Problem):
    """The problem g(t, u, u', *args) = 0: an implicit ODE, or a DAE of index 1.

    `du0` is a first guess of u'(t0), and chooses the branch where there are several. The
    algebraic part of `u0` is a guess too. The other parameters are those of `ODE`.
    """

    _function_name = "g"
    _explicit = False

    def __init__(
        self,
        g: Function,
        t_span: Any,
        u0: Any,
        args: Any = (),
        *,
        du0: Any = None,
        breakpoints: Any = (),
        jumps: Jump | Sequence[Jump] = (),
        events: Event | Sequence[Event] = (),
        invariants: Function | None = None,
    ) -> None:
        self._define(g, t_span, u0, du0, args, breakpoints, jumps, events, invariants)

    @property
    def g(self) -> Function:
        return self._source.equation


class SecondOrderODE(Problem):
    """The problem u'' = f(t, u, u', *args), u(t0) = u0, u'(t0) = du0.

    Events, resets and invariants take ``u, du`` in place of ``u``, and resets return both.
    The other parameters are those of `ODE`.
    """

    _second_order = True

    def __init__(
        self,
        f: Function,
        t_span: Any,
        u0: Any,
        du0: Any,
        args: Any = (),
        *,
        breakpoints: Any = (),
        jumps: Jump | Sequence[Jump] = (),
        events: Event | Sequence[Event] = (),
        invariants: Function | None = None,
    ) -> None:
        self._define(f, t_span, u0, du0, args, breakpoints, jumps, events, invariants)

    @property
    def f(self) -> Function:
        return self._source.equation
