"""Running an equation with the modes of its switches held, and noting what they show.

An operation that is not smooth is a *site* if an operand moves. It is *timed* if that motion is
known ahead, and is otherwise a *surface* in the space of states. A large array of kinks on many
states, as in a ReLU network, is left *free*: it has too many surfaces to stop at each.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxforms._base.capacity import MOST_UNROLLED
from jaxforms._base.types import Scalar, Tree
from jaxforms._program import names
from jaxforms._program.capture import Captured, trace
from jaxforms._program.program import Program
from jaxforms._program.steps import Step, bind_plainly
from jaxforms._program.switches.findings import Findings
from jaxforms._program.switches.loops import first_passes, is_counted, later_passes, through_loop
from jaxforms._program.switches.marks import (
    Marked,
    Motion,
    Sight,
    Spread,
    after_smooth,
    like,
    marked,
)
from jaxforms._program.switches.nested import opened
from jaxforms._program.switches.sites import COUNTING, EQUALITY_SITES, JUMPS, Site, site_of

_SITES = JUMPS | names.KINKS | {names.CAST, names.HI_PRIMITIVE}
_OF_INTEREST = _SITES | names.PULSES | {names.POWER}


def may_switch(program: Program, states: int) -> bool:
    """A quick test that most smooth equations fail. The first inputs are the time and states."""
    moving = program.depending_on(range(1 + states))
    return any(
        not moving.isdisjoint(step.inputs) and step.holds_any(_OF_INTEREST)
        for step in program.steps
    )


@dataclass
class Reader:
    """Runs one equation once."""

    timed: Findings
    surfaces: Findings
    free: Set[int] = frozenset()  # the positions in `wide` of those that are only kinks
    holds_all: bool = False  # whether no kink is left free
    holds_equalities: bool = False  # whether v == 0 is a site too, as static friction needs
    shows_slopes: bool = False  # whether values move as they really do, whatever is stopped
    # The entries of each large array of comparisons on the state; none if it is free.
    wide: list[range] = field(default_factory=list)
    may_jump: bool = False  # whether the equation may have two values on a surface
    tests_equality: bool = False  # of a real function of the state
    equalities: list[int] = field(default_factory=list)  # the entries of those that are held
    repeats: bool = False  # whether one site may well switch thousands of times
    leaves_kinks: bool = False  # whether any was left free
    stopped: Set[int] = frozenset()  # the ids of the steps that only shift a softmax
    sites: int = 0  # so far, with those in `wide`
    longest: int = 0  # of the arrays that timed sites and indices read

    def run(
        self,
        equation: Captured,
        t: Scalar,
        states: Sequence[Array],
        args: Tree,
        sight: Sight = Sight.AHEAD,
    ) -> Array:
        """`sight` is that of the time."""
        self.stopped = _shifts_of(equation.program)
        states = [Marked(x, Motion.LINEAR, Sight.AFTER) for x in states]
        return marked(
            equation(Marked(t, Motion.LINEAR, sight), *states, args, bind=self._bind)
        ).array

    def _bind(self, step: Step, given: list[Any]) -> Any:
        operands = [marked(x) for x in given]
        arrays, whole = [x.array for x in operands], like(0, operands)
        if step.name in names.INDEXING and operands[0].sight == Sight.AHEAD:
            self.longest = max([self.longest, *jnp.shape(arrays[0])])
        if not whole.moves or whole.sight == Sight.NEVER:
            return like(bind_plainly(step, arrays), operands)
        if step.name == names.STOP_GRADIENT and self.shows_slopes:
            return operands[0]
        if step.name in names.EQUALITIES:
            return self._at_equality(step, operands, whole.sight)
        if id(step) in self.stopped:
            return like(
                bind_plainly(step, arrays), operands, motion=Motion.CURVED, sight=Sight.AFTER
            )
        if step.name == names.WHILE and _can_be_read(step) and is_counted(step, arrays):
            return self._through_while(step, operands)
        if _is_long_loop(step):
            return self._through_loop(step, operands)
        if results := self._opened(step, operands, whole.sight):
            return results if step.primitive.multiple_results else results[0]
        if site := site_of(step, arrays, [x.moves for x in operands]):
            result = self._at_site(step, site, operands, whole.sight)
            return [result] if step.primitive.multiple_results else result
        self.may_jump |= step.name in names.MAY_DIVIDE and _divisor(step, operands).has_abs
        is_clipped_root = step.name in names.ROOTS and operands[0].is_clipped
        values = _root_of_clipped(step, *arrays) if is_clipped_root else bind_plainly(step, arrays)
        results, pulses = after_smooth(step, operands, values)
        for x in pulses:
            self._note_pulse(step, x)
        return results

    def _at_equality(self, step: Step, operands: list[Marked], sight: Sight) -> Marked:
        """It holds for an instant or all the time, unless a jump brings the solution to rest."""
        arrays = [x.array for x in operands]
        result, is_nan_test = bind_plainly(step, arrays), step.inputs[0] == step.inputs[1]
        if sight == Sight.AFTER and jnp.result_type(*arrays).kind == "f" and not is_nan_test:
            self.tests_equality = True
            if self.holds_equalities:
                self.equalities += range(self.surfaces.count, self.surfaces.count + result.size)
                result = self._held(step, EQUALITY_SITES[step.name], arrays, result, sight)
        return Marked(result, sight=sight)

    def _through_loop(self, step: Step, operands: list[Marked]) -> list[Marked]:
        def read(body: Captured, given: Sequence[Marked], found: Findings) -> list[Marked]:
            inner = Reader(
                timed=Findings(None),
                surfaces=found,
                holds_all=self.holds_all,
                shows_slopes=self.shows_slopes,
            )
            results = [marked(x) for x in body(*given, bind=inner._bind)]
            self.leaves_kinks |= inner.leaves_kinks
            self.may_jump |= inner.may_jump
            self.sites += inner.sites
            return results

        results = through_loop(step, operands, self.surfaces, read)
        return [Marked(x, Motion.CURVED, Sight.AFTER) for x in results]

    def _through_while(self, step: Step, operands: list[Marked]) -> list[Marked]:
        """Its first passes are read as those of a scan. Any later ones run as they are."""
        earlier, arrays = self.sites, [x.array for x in operands]
        *carry, goes_on = map(
            marked, trace(partial(first_passes, step), *arrays)(*operands, bind=self._bind)
        )
        if self.sites == earlier:
            results = bind_plainly(step, arrays)
        else:
            results = later_passes(step, arrays, [x.array for x in carry], goes_on.array)
        return [Marked(x, Motion.CURVED, Sight.AFTER) for x in results]

    def _note_pulse(self, step: Step, x: Marked) -> None:
        if x.sight == Sight.AHEAD:
            self.timed.pulses.append(x.array)
        elif x.spread != Spread.MIXED or step.name not in names.ACTIVATIONS:
            self.surfaces.pulses.append(x.array)

    def _opened(self, step: Step, operands: list[Marked], sight: Sight) -> list[Marked] | None:
        """The results of the operations within `step`; None if it is better left whole."""
        function, arrays = opened(step), [x.array for x in operands]
        if function is None or (sight != Sight.AHEAD and not _may_matter(step)):
            return None
        if (
            step.name in names.EXTREMES
            and sight != Sight.AHEAD
            and not self._admit(step, operands, arrays[0].size)
        ):
            return None
        earlier = self.sites
        results = [marked(x) for x in trace(function, *arrays)(*operands, bind=self._bind)]
        if all(x.sight == Sight.AHEAD for x in results):
            return results
        if self.sites == earlier:
            return None
        if not step.has_rule or step.holds_only(names.PIECEWISE_POLYNOMIAL):
            return results
        # The rule may be what keeps the derivative finite, so only the value is the held one.
        return list(map(_with_slope_of, bind_plainly(step, arrays), results, strict=True))

    def _at_site(self, step: Step, site: Site, operands: list[Marked], sight: Sight) -> Marked:
        arrays = [x.array for x in operands]
        (result,) = jax.tree.leaves(bind_plainly(step, arrays))
        if step.name in (names.BITS, names.ANGLE):  # whose result moves in a way that has no bounds
            sight = Sight.AFTER
        if sight == Sight.AHEAD or self._admit(step, operands, result.size):
            result = self._held(step, site, arrays, result, sight)
        if step.name == names.ABS and sight != Sight.AHEAD:
            return like(result, operands, has_abs=True)
        if step.name in names.CLIPS and sight != Sight.AHEAD:
            return like(result, operands, is_clipped=True)
        if step.name == names.ANGLE:
            return like(result, operands, motion=Motion.CURVED, sight=sight)
        if step.name in names.KINKS | {names.REMAINDER}:
            return like(result, operands)
        return Marked(result, sight=sight)

    def _admit(self, step: Step, operands: list[Marked], size: int) -> bool:
        """Whether a site on the state is held. Every run meets the wide ones in the same order."""
        if self.holds_all or all(x.spread == Spread.FEW for x in operands):
            return True
        if step.name in names.KINKS:
            self.leaves_kinks = True
            return False
        if step.name not in names.COMPARISONS:
            return True
        first, is_free = self.surfaces.count, len(self.wide) in self.free
        self.wide.append(range(first, first + (0 if is_free else size)))
        self.sites += is_free
        self.leaves_kinks |= is_free
        return not is_free

    def _held(
        self, step: Step, site: Site, arrays: list[Array], natural: Array, sight: Sight
    ) -> Array:
        """The result in the next modes. Where a mode or the argument is NaN, the `natural` one."""
        is_timed = sight == Sight.AHEAD
        findings = self.timed if is_timed else self.surfaces
        modes = findings.next_modes(natural.shape)
        result, reading = site(step, arrays, modes)
        findings.readings.append(reading)
        self.sites += 1
        self.repeats |= step.name in COUNTING
        self.may_jump |= not is_timed and step.name not in names.KINKS
        if is_timed:
            self.longest = max(self.longest, *map(jnp.size, arrays))
        if is_timed and step.name == names.HI_PRIMITIVE:
            return result  # It is always held in training, which is then spared the search.
        # At rest on a kink neither branch has the better claim, and JAX takes their mean slope.
        rests = (modes == 0) & (step.name in names.KINKS)
        return jnp.where(jnp.isnan(modes + reading.x) | rests, natural, result)


def _shifts_of(program: Program) -> set[int]:
    """A softmax subtracts the largest entry, without its derivative, and is smooth all the same."""
    differentiated = program.differentiated
    shifts = [
        x for x in program.steps if x.name in names.KINKS and x.outputs[0] not in differentiated
    ]
    largest = {x.outputs[0] for x in shifts if x.name in names.EXTREMES}
    return {id(x) for x in shifts if not largest.isdisjoint((*x.inputs, *x.outputs))}


def _root_of_clipped(step: Step, x: Array, *exponent: Array) -> Array:
    """Where sqrt(max(h, 0)) is constant, the chain rule would make its slope 0 times infinity."""
    at_zero = jax.lax.stop_gradient(bind_plainly(step, [x, *exponent]))
    return jnp.where(x == 0, at_zero, bind_plainly(step, [jnp.where(x == 0, 1, x), *exponent]))


def _divisor(step: Step, operands: list[Marked]) -> Marked:
    return operands[step.name == names.QUOTIENT]


def _is_long_loop(step: Step) -> bool:
    is_long = step.name == names.SCAN and step.params[names.SCAN_LENGTH] > MOST_UNROLLED
    return is_long and _can_be_read(step)


def _can_be_read(loop: Step) -> bool:
    return loop.holds_any(_OF_INTEREST) and not (loop.effects or loop.may_lack_forward_rule)


def _may_matter(step: Step) -> bool:
    """Whether a step that reads the state is worth looking into."""
    if step.has_rule and not step.holds_only(names.PIECEWISE_POLYNOMIAL):
        return step.holds_any(JUMPS)  # A smooth function such as softplus is built from kinks.
    return step.holds_any(_OF_INTEREST)


def _with_slope_of(ruled: Array, held: Marked) -> Marked:
    if ruled.dtype.kind != "f":
        return held
    return like(ruled + jax.lax.stop_gradient(held.array - ruled), [held], motion=Motion.CURVED)
