"""What the trace of an equation tells in advance: its switches in time, and its smooth pulses."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Scalar
from jaxforms._program.capture import Captured, capture
from jaxforms._program.timeline.reader import Modes, Reader, may_have_timeline
from jaxforms._program.timeline.sites import Reading


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Schedule:
    """Both functions take the time, the numeric args and the modes. Either may be None."""

    sites: Captured | None = None  # a `Reading`, with an entry for each mode
    pulses: Captured | None = None  # the arguments of exp, tanh and their kin, as one vector
    modes: int = field(default=0, metadata={"static": True})
    longest_table: int = field(default=0, metadata={"static": True})


def with_schedule(
    equation: Captured, t: Any, states: tuple[Any, ...], numbers: list[Any]
) -> tuple[Captured, Schedule]:
    """The schedule, and the equation with the modes as one more argument if there are any."""
    if not may_have_timeline(equation.program, len(states)):
        return equation, Schedule()
    survey = Reader(None)
    jax.eval_shape(lambda *given: survey.run(equation, *given), t, states, numbers)
    modes = jax.ShapeDtypeStruct((survey.count,), real_dtype())

    def held(t: Scalar, *others: Any) -> Array:
        *states, numbers, modes = others
        return Reader(modes).run(equation, t, states, numbers)

    def read(t: Scalar, numbers: list[Array], modes: Modes) -> Reader:
        reader = Reader(modes)
        reader.run(equation, t, [jnp.zeros(x.shape, x.dtype) for x in states], numbers)
        return reader

    def sites(*given: Any) -> Reading:
        return Reading(*map(_joined, zip(*read(*given).readings, strict=True)))

    def pulses(*given: Any) -> Array:
        return _joined(read(*given).pulses)

    schedule = Schedule(
        sites=capture(sites, t, numbers, modes).pruned() if survey.count else None,
        pulses=capture(pulses, t, numbers, modes).pruned() if survey.pulses else None,
        modes=survey.count,
        longest_table=survey.longest,
    )
    if not survey.count:
        return equation, schedule
    return capture(held, t, *states, numbers, modes).pruned(keep_effects=True), schedule


def _joined(arrays: Any) -> Array:
    return jnp.concatenate([jnp.ravel(x).astype(real_dtype()) for x in arrays])
