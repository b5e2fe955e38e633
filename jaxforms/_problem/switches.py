"""What the trace of an equation tells of its switches and its smooth pulses."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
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
from jaxforms._program.switches.resting import with_own_branch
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
    # The entries whose surface has a branch of its own, in which the solution may rest.
    resting: tuple[int, ...] = field(default=(), metadata={"static": True})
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
    can_be_tried = not any(step.holds_any(names.CALLBACKS) for step in equation.program.steps)
    if parts.survey.wide and can_be_tried:
        parts = replace(parts, free=only_kinks(*parts.for_trial(), parts.survey.wide))
    may_slide = parts.survey.may_jump and parts.survey.surfaces.count > 0
    if may_slide and parts.survey.tests_equality:
        parts = replace(parts, holds_equalities=True)
    resting = with_own_branch(*parts.for_trial()) if may_slide and can_be_tried else []
    survey = parts.survey
    timed, surfaces = survey.timed, survey.surfaces
    switches = Switches(
        timed_sites=parts.of_time(_timed_sites) if timed.count else None,
        timed_pulses=parts.of_time(_timed_pulses) if timed.pulses else None,
        surfaces=parts.surfaces if surfaces.count else None,
        state_pulses=parts.of_state(_state_pulses) if surfaces.pulses else None,
        as_written=equation if survey.leaves_kinks and parts.has_modes else None,
        leaves_kinks=survey.leaves_kinks,
        may_slide=may_slide,
        resting=tuple(sorted({*survey.equalities, *resting})),
        repeats=survey.repeats,
        timed_count=timed.count,
        surface_count=surfaces.count,
        longest_table=survey.longest if timed.count else 0,
    )
    return parts.held if switches.has_modes else equation, switches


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
    """Captures parts of one equation."""

    equation: Captured
    t: Any
    states: tuple[Any, ...]
    numbers: list[Any]
    holds_all: bool
    holds_equalities: bool = False
    free: Set[int] = frozenset()

    @cached_property
    def survey(self) -> Reader:
        """A reader that has only counted the sites and the pulses."""
        reader = self._reader(None, None)

        def run(*given: Any) -> None:
            reader.run(self.equation, *given)
            reader.timed.forget_arrays()
            reader.surfaces.forget_arrays()

        jax.eval_shape(run, self.t, self.states, self.numbers)
        return reader

    @property
    def has_modes(self) -> bool:
        return self.survey.timed.count + self.survey.surfaces.count > 0

    @property
    def shapes(self) -> tuple[Any, ...]:
        counts = self.survey.timed.count, self.survey.surfaces.count
        modes = (jax.ShapeDtypeStruct((count,), real_dtype()) for count in counts)
        return self.t, *self.states, self.numbers, *modes

    @cached_property
    def held(self) -> Captured:
        def equation(t: Scalar, *others: Any) -> Array:
            *states, numbers, timed, sides = others
            return self._reader(timed, sides).run(self.equation, t, states, numbers)

        return capture(equation, *self.shapes).pruned(keep_effects=True)

    @cached_property
    def surfaces(self) -> Captured:
        return self.of_state(_surfaces)

    def for_trial(self) -> tuple[Captured, Captured, tuple[Any, ...]]:
        return self.held, self.surfaces, self.shapes

    def of_time(self, part: Callable[[Reader], Tree]) -> Captured:
        def read(t: Scalar, numbers: list[Array], timed: Modes) -> Tree:
            states = [jnp.zeros(x.shape, x.dtype) for x in self.states]
            return part(self._read(t, *states, numbers, timed, None))

        return capture(read, self.t, self.numbers, self.shapes[-2]).pruned()

    def of_state(self, part: Callable[[Reader], Tree]) -> Captured:
        if self.has_modes:
            return capture(lambda *given: part(self._read(*given)), *self.shapes).pruned()
        unheld = lambda *given: part(self._read(*given, None, None))
        return capture(unheld, *self.shapes[:-2]).pruned()

    def _read(self, t: Scalar, *others: Any) -> Reader:
        *states, numbers, timed, sides = others
        reader = self._reader(timed, sides, shows_slopes=True)
        reader.run(self.equation, t, states, numbers)
        return reader

    def _reader(
        self, timed: Modes | None, sides: Modes | None, shows_slopes: bool = False
    ) -> Reader:
        return Reader(
            timed=Findings(timed),
            surfaces=Findings(sides),
            free=self.free,
            holds_all=self.holds_all,
            holds_equalities=self.holds_equalities,
            shows_slopes=shows_slopes,
        )


def _timed_sites(reader: Reader) -> Reading:
    return reader.timed.reading


def _surfaces(reader: Reader) -> Reading:
    return reader.surfaces.reading


def _timed_pulses(reader: Reader) -> Array:
    return reader.timed.pulse_arguments


def _state_pulses(reader: Reader) -> Array:
    return reader.surfaces.pulse_arguments
