"""What the trace of an equation tells of its switches and its smooth pulses."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Scalar, Tree
from jaxforms._program import names
from jaxforms._program.capture import Captured, capture
from jaxforms._program.switches.continuity import only_kinks
from jaxforms._program.switches.findings import Findings, Modes
from jaxforms._program.switches.marks import Sight
from jaxforms._program.switches.reader import Reader, may_switch
from jaxforms._program.switches.sites import Reading


def _count() -> Any:
    return field(default=0, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Switches:
    """Parts of the equation, each of which is None if the equation has no such part.

    The sites give a `Reading`, and the pulses the arguments of exp, tanh and their kin.
    """

    timed_sites: Captured | None = None  # These two take t, the args and the timed modes.
    timed_pulses: Captured | None = None
    surfaces: Captured | None = None  # These two take what the equation takes.
    state_pulses: Captured | None = None
    # Second derivatives need the kinks that were left free, and find them in the equation as it
    # was written. That is kept here if there are such kinks, and modes.
    as_written: Captured | None = None
    leaves_kinks: bool = field(default=False, metadata={"static": True})
    may_slide: bool = field(default=False, metadata={"static": True})  # which takes a jump
    repeats: bool = field(default=False, metadata={"static": True})  # as in `Reader`
    timed_count: int = _count()  # of the modes
    surface_count: int = _count()
    longest_table: int = _count()

    @property
    def has_modes(self) -> bool:
        """If so the equation takes two more arguments: the timed modes, and those of surfaces."""
        return self.timed_count + self.surface_count > 0


def with_switches(
    equation: Captured, t: Any, states: tuple[Any, ...], numbers: list[Any], holds_all: bool = False
) -> tuple[Captured, Switches]:
    """The equation as one whose modes can be held, and its switches."""
    if not may_switch(equation.program, len(states)):
        return equation, Switches()
    parts = _Parts(equation, t, states, numbers, holds_all)
    survey = parts.survey()
    if survey.wide and not any(step.holds_any(names.CALLBACKS) for step in equation.program.steps):
        all_held = parts.held(survey), parts.of_state(survey, _surfaces)
        parts = replace(parts, free=only_kinks(*all_held, parts.shapes(survey), survey.wide))
        survey = parts.survey()
    timed, surfaces = survey.timed, survey.surfaces
    switches = Switches(
        timed_sites=parts.of_time(survey, _timed_sites) if timed.count else None,
        timed_pulses=parts.of_time(survey, _timed_pulses) if timed.pulses else None,
        surfaces=parts.of_state(survey, _surfaces) if surfaces.count else None,
        state_pulses=parts.of_state(survey, _state_pulses) if surfaces.pulses else None,
        as_written=equation if survey.leaves_kinks and timed.count + surfaces.count else None,
        leaves_kinks=survey.leaves_kinks,
        may_slide=survey.may_jump and surfaces.count > 0,
        repeats=survey.repeats,
        timed_count=timed.count,
        surface_count=surfaces.count,
        longest_table=survey.longest if timed.count else 0,
    )
    return parts.held(survey) if switches.has_modes else equation, switches


def insides_of(function: Captured, t: Any, u: Any, numbers: list[Any]) -> Captured | None:
    """For a `function(t, u, numbers)`, another that gives its pulses' arguments and its modes."""
    if not may_switch(function.program, states=1):
        return None

    def insides(t: Scalar, u: Array, numbers: list[Array]) -> tuple[Array, Modes]:
        reader = Reader(Findings(None), Findings(None), shows_slopes=True)
        reader.run(function, t, [u], numbers, Sight.AFTER)
        return _state_pulses(reader), _surfaces(reader).natural

    found = capture(insides, t, u, numbers).pruned()
    return found if any(x.size for x in jax.eval_shape(found, t, u, numbers)) else None


@dataclass(frozen=True)
class _Parts:
    """Captures parts of one equation. A survey is a reader that has only counted them."""

    equation: Captured
    t: Any
    states: tuple[Any, ...]
    numbers: list[Any]
    holds_all: bool
    free: Set[int] = frozenset()

    def survey(self) -> Reader:
        reader = Reader(Findings(None), Findings(None), self.free, self.holds_all)

        def run(*given: Any) -> None:
            reader.run(self.equation, *given)
            reader.timed.forget_arrays()
            reader.surfaces.forget_arrays()

        jax.eval_shape(run, self.t, self.states, self.numbers)
        return reader

    def shapes(self, survey: Reader) -> tuple[Any, ...]:
        counts = survey.timed.count, survey.surfaces.count
        modes = (jax.ShapeDtypeStruct((count,), real_dtype()) for count in counts)
        return self.t, *self.states, self.numbers, *modes

    def held(self, survey: Reader) -> Captured:
        def equation(t: Scalar, *others: Any) -> Array:
            *states, numbers, timed, sides = others
            reader = Reader(Findings(timed), Findings(sides), self.free, self.holds_all)
            return reader.run(self.equation, t, states, numbers)

        return capture(equation, *self.shapes(survey)).pruned(keep_effects=True)

    def of_time(self, survey: Reader, part: Callable[[Reader], Tree]) -> Captured:
        def read(t: Scalar, numbers: list[Array], timed: Modes) -> Tree:
            states = [jnp.zeros(x.shape, x.dtype) for x in self.states]
            return part(self._read(t, *states, numbers, timed, None))

        return capture(read, self.t, self.numbers, self.shapes(survey)[-2]).pruned()

    def of_state(self, survey: Reader, part: Callable[[Reader], Tree]) -> Captured:
        shapes = self.shapes(survey)
        if survey.timed.count + survey.surfaces.count:
            return capture(lambda *given: part(self._read(*given)), *shapes).pruned()
        return capture(lambda *given: part(self._read(*given, None, None)), *shapes[:-2]).pruned()

    def _read(self, t: Scalar, *others: Any) -> Reader:
        *states, numbers, timed, sides = others
        reader = Reader(
            Findings(timed), Findings(sides), self.free, self.holds_all, shows_slopes=True
        )
        reader.run(self.equation, t, states, numbers)
        return reader


def _timed_sites(reader: Reader) -> Reading:
    return reader.timed.reading


def _surfaces(reader: Reader) -> Reading:
    return reader.surfaces.reading


def _timed_pulses(reader: Reader) -> Array:
    return reader.timed.pulse_arguments


def _state_pulses(reader: Reader) -> Array:
    return reader.surfaces.pulse_arguments
