"""What all kinds of problem share: checks, copies, and being a pytree."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self

import jax
import numpy as np

from jaxforms._base.types import Tree
from jaxforms._inputs.checks import (
    as_real,
    as_times,
    refuse_unknown,
    require_finite,
    require_function,
)
from jaxforms._inputs.packing import Packing
from jaxforms._inputs.states import as_state, like_state
from jaxforms._problem.args import as_args, split_args
from jaxforms._problem.calls import Function
from jaxforms._problem.events import Event, Jump
from jaxforms._problem.flatten import Flattened, Source, flatten
from jaxforms._problem.system import System
from jaxforms._program.caching import cached_if_known
from jaxforms._program.tracers import is_traced

_ARRAY_FIELDS = "t_span", "u0", "du0", "breakpoints", "jumps"


class Problem:
    """What all problems share. They are immutable pytrees; `replace` makes a changed copy."""

    _equation_name: ClassVar[str] = "f"
    _explicit: ClassVar[bool] = True
    _second_order: ClassVar[bool] = False

    t_span: Any
    u0: Tree
    du0: Tree
    args: Any
    breakpoints: Any
    jumps: Any
    events: Any
    invariants: Function | None
    _flat: Flattened

    def _define(self, like: Problem | None) -> None:
        """Check the fields and capture the functions, unless those of `like` still serve."""
        self._check_functions()
        self._check_numbers()
        self._flat = self._flattened(as_args(vars(self).pop("args")), like)

    def _check_functions(self) -> None:
        require_function(self._equation, self._equation_name)
        if self.invariants is not None:
            require_function(self.invariants, "invariants")
        self.jumps = _several(self.jumps, Jump, "jumps")
        self.events = _several(self.events, Event, "events")

    def _check_numbers(self) -> None:
        if not hasattr(self.t_span, "__len__") or len(self.t_span) != 2:
            raise ValueError(f"t_span must be a pair (start, end), got {self.t_span!r}")
        self.t_span = tuple(as_real(t, "t_span") for t in self.t_span)
        self.u0 = as_state(self.u0, "u0")
        self.du0 = vars(self).get("du0")
        if self.du0 is not None or self._second_order:
            self.du0 = like_state(self.du0, self.u0, "du0", broadcast=True)
            require_finite(self.du0, "du0")
        breakpoints = () if self.breakpoints is None else self.breakpoints
        self.breakpoints = as_times(breakpoints, "breakpoints")

    def _flattened(self, args: tuple[Any, ...], like: Problem | None) -> Flattened:
        if like is not None:
            numbers, frame = split_args(args, like._flat.frame.keeps_integers)
            flat = like._flat._replace(numbers=numbers, frame=frame)
            if self._outline(flat) == like._outline(like._flat):
                return flat
        return flatten(self._source, self._state, args)

    def _outline(self, flat: Flattened) -> Any:
        """All that the captured functions depend on."""
        return self._source, flat.frame, Packing.of((self._state, flat.numbers))

    @property
    def _equation(self) -> Function:
        return getattr(self, self._equation_name)

    @property
    def _source(self) -> Source:
        return Source(
            equation=self._equation,
            explicit=self._explicit,
            second_order=self._second_order,
            invariants=self.invariants,
            events=self.events,
            jump_resets=tuple(jump.reset for jump in self.jumps),
        )

    @property
    def _state(self) -> Tree:
        return (self.u0, self.du0) if self._second_order else self.u0

    @cached_if_known
    def _system(self) -> System:
        flat, (t0, t1) = self._flat, self.t_span
        pack = flat.signature.state.pack
        return System(
            t0=t0,
            t1=t1,
            u0=pack(self._state),
            du0=None if self._explicit or self.du0 is None else pack(self.du0),
            args=flat.numbers,
            breakpoints=self.breakpoints if self.breakpoints.shape[-1] else None,
            jump_times=tuple(jump.times for jump in self.jumps),
            functions=flat.functions,
            signature=flat.signature,
        )

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed. New numbers trace nothing again."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        refuse_unknown(changes, list(own), "field")
        # The same function may read a new global, and the same object may hold new values.
        is_stale = self._equation_name in changes or (
            "args" in changes and not self._flat.frame.is_immutable
        )
        new = object.__new__(type(self))
        vars(new).update(own | changes)
        new._define(like=None if is_stale else self)
        return new

    def __setattr__(self, name: str, value: Any) -> None:
        if "_flat" in vars(self):
            raise AttributeError(f"problems are immutable: use .replace({name}=...)")
        vars(self)[name] = value

    def __repr__(self) -> str:
        name = getattr(self._equation, "__name__", repr(self._equation))
        span = self.t_span if is_traced(self.t_span) else np.asarray(self.t_span).tolist()
        return f"{type(self).__name__}({name}, t_span={span}, u0={self.u0}, args={self.args})"

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._tree_flatten, cls._tree_unflatten)

    def _tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        flat = self._flat
        leaves = *(getattr(self, name) for name in _ARRAY_FIELDS), flat.numbers, flat.functions
        return leaves, (self._equation, self.events, self.invariants, flat.signature, flat.frame)

    @classmethod
    def _tree_unflatten(cls, static: Sequence[Any], leaves: Sequence[Any]) -> Self:
        *arrays, numbers, functions = leaves
        equation, events, invariants, signature, frame = static
        new = object.__new__(cls)
        vars(new).update(zip(_ARRAY_FIELDS, arrays, strict=True))
        vars(new).update({cls._equation_name: equation}, events=events, invariants=invariants)
        new._flat = Flattened(
            functions=functions, signature=signature, numbers=numbers, frame=frame
        )
        return new


def _several(value: Any, kind: type, name: str) -> tuple[Any, ...]:
    items = () if value is None else tuple(value) if isinstance(value, list | tuple) else (value,)
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"{name} must be made with jaxforms.{kind.__name__}(...), got {item!r}")
    return items


def system_of(problem: Any) -> System:
    """The flat form of what the user gave as a problem."""
    if not isinstance(problem, Problem):
        raise TypeError(
            "the problem must be an ODE, ImplicitODE or SecondOrderODE, such as "
            f"jaxforms.ODE(f, t_span, u0); got {problem!r}"
        )
    return problem._system


def keeps_integers(problem: Problem) -> bool:
    """Whether the integers in `args` serve as indices or shapes, and so stay integers."""
    return problem._flat.frame.keeps_integers
