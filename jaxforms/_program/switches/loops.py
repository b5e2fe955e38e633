"""The sites within a loop that is too long to unroll, as with a year of daily doses.

Each pass has modes of its own, and all its sites count as surfaces. A carry that moves is not
followed: its sites would nest as deep as the loop is long, as those of a bisection do.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
from jax import Array, lax

from jaxforms._program.capture import Captured, trace
from jaxforms._program.steps import Step
from jaxforms._program.switches.findings import Findings, Modes
from jaxforms._program.switches.marks import Marked, Motion, Sight
from jaxforms._program.switches.nested import Loop

# Runs a function on marked operands, and adds its surfaces to these findings.
Read = Callable[[Captured, Sequence[Marked], Findings], list[Marked]]


def through_loop(step: Step, operands: list[Marked], found: Findings, read: Read) -> list[Array]:
    """The results of the scan `step` in the next modes of `found`, to which its sites are added."""
    arrays = [x.array for x in operands]
    loop = Loop.of(step, arrays)
    constants, first, tables = loop.split(arrays)
    body = trace(loop.body, *constants, *first, *(x[0] for x in tables))
    marks = _marks_of_one_pass(loop, body, operands)

    def one_pass(carry: list[Array], row: tuple[list[Array], Modes | None]) -> tuple[Any, Any]:
        entries, modes = row
        own, pairs = Findings(modes), zip(marks, [*constants, *carry, *entries], strict=True)
        results = [x.array for x in read(body, [replace(m, array=x) for m, x in pairs], own)]
        return results[: loop.carried], (results[loop.carried :], own.reading, own.pulse_arguments)

    _, (_, reading, pulses) = jax.eval_shape(one_pass, first, ([x[0] for x in tables], None))
    modes = found.next_modes((loop.length, reading.x.size))
    last, (rows, reading, pulses) = lax.scan(
        one_pass, first, (tables, modes), reverse=loop.backwards
    )
    found.readings += [reading] if reading.x.size else []
    found.pulses += [pulses] if pulses.size else []
    return [*last, *rows]


def _marks_of_one_pass(loop: Loop, body: Captured, operands: list[Marked]) -> list[Marked]:
    places = loop.split(range(len(operands)))[1]
    moving = {i for i, x in enumerate(operands) if x.moves}
    for _ in places:  # Motion may take a pass to get from one part of the carry to the next.
        reached = body.program.depending_on(moving)
        moving |= {
            i for i, slot in zip(places, body.program.outputs, strict=False) if slot in reached
        }

    def mark(i: int, x: Marked) -> Marked:
        if i in places and i in moving:
            return Marked(x.array, Motion.CURVED, Sight.NEVER)
        return Marked(x.array, x.motion, max(x.sight, Sight.AFTER) if x.moves else x.sight)

    return [mark(i, x) for i, x in enumerate(operands)]
