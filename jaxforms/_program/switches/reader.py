"""Running an equation with the modes of its switches held, and noting what they show.

An operation that is not smooth is a *site* if an operand moves. It is *timed* if that motion is
known ahead, and is otherwise a *surface* in the space of states. A large array of kinks on the
state, as in a ReLU network, is left *free*: it has too many surfaces to stop at each.
"""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxforms._base.capacity import LEAST_WIDE
from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Scalar, Tree
from jaxforms._program import names
from jaxforms._program.capture import Captured, trace
from jaxforms._program.program import Program
from jaxforms._program.steps import Step, bind_plainly
from jaxforms._program.switches.marks import Marked, Motion, Sight, after_smooth, like, marked
from jaxforms._program.switches.nested import opened
from jaxforms._program.switches.sites import JUMPS, Reading, Site, site_of

Modes = Float[Array, "modes"]

_SITES = JUMPS | names.KINKS | {names.CAST, names.HI_PRIMITIVE}
_OF_INTEREST = _SITES | names.PULSES


def may_switch(program: Program, states: int) -> bool:
    """A quick test that most smooth equations fail. The first inputs are the time and states."""
    moving = program.depending_on(range(1 + states))
    return any(
        not moving.isdisjoint(step.inputs) and step.holds_any(_OF_INTEREST)
        for step in program.steps
    )


@dataclass
class Findings:
    """The sites and pulses of one sight. Without `modes` they are found, but not held."""

    modes: Modes | None
    count: int = 0  # of the entries of all sites so far
    readings: list[Reading] = field(default_factory=list)
    pulses: list[Array] = field(default_factory=list)  # the arguments of exp, tanh and their kin

    def next_modes(self, shape: tuple[int, ...]) -> Array:
        first, self.count = self.count, self.count + math.prod(shape)
        if self.modes is None:
            return jnp.full(shape, jnp.nan, real_dtype())
        return self.modes[first : self.count].reshape(shape)


@dataclass
class Reader:
    """Runs one equation once."""

    timed: Findings
    surfaces: Findings
    free: Set[int] = frozenset()  # the positions in `wide` of those that are only kinks
    shows_slopes: bool = False  # whether values move as they really do, whatever is stopped
    # The entries of each large array of comparisons on the state; none if it is free.
    wide: list[range] = field(default_factory=list)
    sites: int = 0  # so far, with those in `wide`
    longest: int = 0  # of the arrays that timed sites and indices read

    def run(self, equation: Captured, t: Scalar, states: Sequence[Array], args: Tree) -> Array:
        states = [Marked(x, Motion.LINEAR, Sight.AFTER) for x in states]
        return marked(equation(Marked(t, Motion.LINEAR), *states, args, bind=self._bind)).array

    def _bind(self, step: Step, given: list[Any]) -> Any:
        operands = [marked(x) for x in given]
        arrays, whole = [x.array for x in operands], like(0, operands)
        if step.name in names.INDEXING and operands[0].sight == Sight.AHEAD:
            self.longest = max([self.longest, *jnp.shape(arrays[0])])
        if not whole.moves or whole.sight == Sight.NEVER:
            return like(bind_plainly(step, arrays), operands)
        if step.name == names.STOP_GRADIENT and self.shows_slopes:
            return operands[0]
        if step.name in names.EQUALITIES:  # which hold for an instant, or all the time
            return Marked(bind_plainly(step, arrays), sight=whole.sight)
        if results := self._opened(step, operands, whole.sight):
            return results if step.primitive.multiple_results else results[0]
        if site := site_of(step, arrays, [x.moves for x in operands]):
            result = self._at_site(step, site, operands, whole.sight)
            return [result] if step.primitive.multiple_results else result
        results, pulses = after_smooth(step, operands, bind_plainly(step, arrays))
        for x in pulses:
            self._note_pulse(step, x)
        return results

    def _note_pulse(self, step: Step, x: Marked) -> None:
        if x.sight == Sight.AHEAD:
            self.timed.pulses.append(x.array)
        elif x.array.size < LEAST_WIDE or step.name not in names.ACTIVATIONS:
            self.surfaces.pulses.append(x.array)

    def _opened(self, step: Step, operands: list[Marked], sight: Sight) -> list[Marked] | None:
        """The results of the operations within `step`; None if it is better left whole."""
        function, arrays = opened(step), [x.array for x in operands]
        if function is None or (sight != Sight.AHEAD and not _may_matter(step, arrays)):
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
        return list(map(_with_slope_of, bind_plainly(step, arrays), results))

    def _at_site(self, step: Step, site: Site, operands: list[Marked], sight: Sight) -> Marked:
        arrays = [x.array for x in operands]
        (result,) = jax.tree.leaves(bind_plainly(step, arrays))
        if step.name == names.BITS:  # whose result moves in a way that has no bounds
            sight = Sight.AFTER
        if sight == Sight.AHEAD or self._is_watched(step, result.size):
            result = self._held(step, site, arrays, result, sight)
        if step.name in names.KINKS | {names.REMAINDER}:
            return like(result, operands)
        return Marked(result, sight=sight)

    def _is_watched(self, step: Step, size: int) -> bool:
        if size < LEAST_WIDE:
            return True
        if step.name in names.KINKS:
            return False
        if step.name not in names.COMPARISONS:
            return True
        first, is_free = self.surfaces.count, len(self.wide) in self.free
        self.wide.append(range(first, first + (0 if is_free else size)))
        self.sites += is_free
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
        if is_timed:
            self.longest = max(self.longest, *map(jnp.size, arrays))
        if is_timed and step.name == names.HI_PRIMITIVE:
            return result  # It is always held in training, which is then spared the search.
        return jnp.where(jnp.isnan(modes + reading.x), natural, result)


def _may_matter(step: Step, operands: Sequence[Array]) -> bool:
    """Whether a step that reads the state is worth looking into."""
    if step.name in names.EXTREMES:
        return operands[0].size < LEAST_WIDE
    if step.has_rule and not step.holds_only(names.PIECEWISE_POLYNOMIAL):
        return step.holds_any(JUMPS)  # A smooth function such as softplus is built from kinks.
    return step.holds_any(_OF_INTEREST)


def _with_slope_of(ruled: Array, held: Marked) -> Marked:
    if ruled.dtype.kind != "f":
        return held
    return like(ruled + jax.lax.stop_gradient(held.array - ruled), [held], motion=Motion.CURVED)
