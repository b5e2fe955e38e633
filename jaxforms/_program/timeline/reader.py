"""Running an equation with the modes of its switches held, and noting what they show.

Each value is marked with how it depends on the time. An operation that is not smooth is a site if
its operands depend on the time, and on nothing else that moves.
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Scalar, Tree
from jaxforms._program import names
from jaxforms._program.capture import Captured, trace
from jaxforms._program.program import Program
from jaxforms._program.steps import Step, bind_plainly
from jaxforms._program.timeline.intervals import BOUNDED
from jaxforms._program.timeline.nested import Opened, opened
from jaxforms._program.timeline.sites import MAY_BE_SITES, Reading, Site, site_of

Modes = Float[Array, "modes"]

_OF_INTEREST = MAY_BE_SITES | names.PULSES | {names.CLAMP}


class _Motion(enum.IntEnum):
    """How a value depends on the time while the modes are held."""

    NONE = 0
    LINEAR = 1
    CURVED = 2
    UNKNOWN = 3  # It reads the state, or has passed through an operation that has no bounds.


@dataclass(frozen=True, eq=False)
class _Marked:
    array: Array
    motion: _Motion
    # The linear arguments of exponentials in it. A sum or a product of those is no pulse, but
    # another function of them may be, as 1 / (1 + exp(-x)) is a step.
    exponents: tuple[Array, ...] = ()

    @property
    def moves(self) -> bool:
        return self.motion in (_Motion.LINEAR, _Motion.CURVED)


def may_have_timeline(program: Program, states: int) -> bool:
    """A quick test that most smooth equations fail. The first inputs are the time and states."""
    of_time, of_state = program.depending_on([0]), program.depending_on(range(1, 1 + states))
    return any(
        not of_time.isdisjoint(step.inputs)
        and (of_state.isdisjoint(step.inputs) or opened(step))
        and step.holds_any(_OF_INTEREST)
        for step in program.steps
    )


class Reader:
    """Runs one equation once. Without `modes` it holds nothing, and only finds the sites."""

    def __init__(self, modes: Modes | None) -> None:
        self.modes = modes
        self.count = 0  # of the entries of all sites so far
        self.readings: list[Reading] = []
        self.pulses: list[Array] = []  # the arguments of the functions that make smooth pulses
        self.longest = 0  # of the arrays that sites and indices read

    def run(self, equation: Captured, t: Scalar, states: Sequence[Array], args: Tree) -> Array:
        unknown = (_Marked(x, _Motion.UNKNOWN) for x in states)
        return _marked(equation(_Marked(t, _Motion.LINEAR), *unknown, args, bind=self._bind)).array

    def _bind(self, step: Step, given: list[Any]) -> Any:
        operands = [_marked(x) for x in given]
        arrays, motion = [x.array for x in operands], max((x.motion for x in operands), default=0)
        if step.name in names.INDEXING:
            self.longest = max([self.longest, *jnp.shape(arrays[0])])
        if not any(x.moves for x in operands):
            return _all_marked(bind_plainly(step, arrays), _Motion(motion))
        if (function := opened(step)) and (results := self._open(step, function, operands)):
            return results if step.primitive.multiple_results else results[0]
        if motion == _Motion.UNKNOWN:
            return _all_marked(bind_plainly(step, arrays), _Motion.UNKNOWN)
        if step.name in names.EQUALITIES and given[0] is given[1]:  # JAX's way to look for NaN
            return _Marked(bind_plainly(step, arrays), _Motion.NONE)
        if site := site_of(step, arrays, [x.moves for x in operands]):
            result = self._hold(step, site, operands)
            return [result] if step.primitive.multiple_results else result
        return self._smooth(step, operands)

    def _open(self, step: Step, function: Opened, operands: list[_Marked]) -> list[_Marked] | None:
        """The results of the operations within `step`; None if it is better left whole."""
        if any(x.motion == _Motion.UNKNOWN for x in operands) and not step.holds_any(_OF_INTEREST):
            return None
        earlier, inner = self.count, trace(function, *(x.array for x in operands))
        results = [_marked(x) for x in inner(*operands, bind=self._bind)]
        is_known = all(x.motion != _Motion.UNKNOWN for x in results)
        # A function of the state keeps its derivative rule. Its sites are then found, but not held.
        return results if is_known or (self.count > earlier and not step.has_rule) else None

    def _hold(self, step: Step, site: Site, operands: list[_Marked]) -> _Marked:
        arrays = [x.array for x in operands]
        result, reading = site(step, arrays, self._next_modes)
        self.readings.append(reading)
        self.longest = max(self.longest, *map(jnp.size, arrays))
        if step.name not in names.KINKS:
            return _Marked(result, _Motion.NONE)
        return _Marked(result, max(x.motion for x in operands), _exponents_in(operands))

    def _next_modes(self, x: Array) -> Array:
        first, self.count = self.count, self.count + math.prod(x.shape)
        if self.modes is None:
            return jnp.full(x.shape, jnp.nan, real_dtype())
        return self.modes[first : self.count].reshape(x.shape)

    def _smooth(self, step: Step, operands: list[_Marked]) -> Any:
        result = bind_plainly(step, [x.array for x in operands])
        moving = [x for x in operands if x.moves]
        is_real = all(x.dtype.kind == "f" for x in jax.tree.leaves(result))
        if step.name not in BOUNDED or not is_real or (step.name == names.POWER and moving[1:]):
            return _all_marked(result, _Motion.UNKNOWN)
        exponents, motion = _exponents_in(moving), max(x.motion for x in moving)
        is_scaled = step.name in names.PRODUCTS or (
            step.name == names.QUOTIENT and not operands[1].moves
        )
        if step.name in names.LINEAR or (is_scaled and len(moving) == 1):
            return _all_marked(result, motion, exponents)
        if is_scaled:
            return _Marked(result, _Motion.CURVED, exponents)
        if step.name in names.EXPONENTIALS and motion == _Motion.LINEAR:
            return _Marked(result, _Motion.CURVED, (moving[0].array,))
        self.pulses += [*exponents, moving[0].array] if step.name in names.PULSES else exponents
        return _Marked(result, _Motion.CURVED)


def _marked(x: Any) -> _Marked:
    return x if isinstance(x, _Marked) else _Marked(x, _Motion.NONE)


def _all_marked(results: Any, motion: _Motion, exponents: tuple[Array, ...] = ()) -> Any:
    return jax.tree.map(lambda x: _Marked(x, motion, exponents), results)


def _exponents_in(operands: Sequence[_Marked]) -> tuple[Array, ...]:
    return tuple({id(z): z for x in operands for z in x.exponents}.values())
