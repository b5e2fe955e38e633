"""The sites within a loop that is too long to unroll, as with a year of daily doses.

Each pass has modes of its own, and all its sites count as surfaces. A real carry that moves is not
followed: its sites would nest as deep as the loop is long, as those of a bisection do. A counter
only changes with the modes, so it does not move.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.capacity import WATCHED_PASSES
from jaxforms._base.trees import select
from jaxforms._program import names
from jaxforms._program.capture import Captured, trace
from jaxforms._program.steps import Step, bind_plainly
from jaxforms._program.switches.findings import Findings, Modes
from jaxforms._program.switches.marks import Marked, Motion, Sight
from jaxforms._program.switches.nested import Loop, Opened, call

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
    real = {i for i in places if _is_real(operands[i].array)}
    moving = {i for i, x in enumerate(operands) if x.moves}
    for _ in places:  # Motion may take a pass to get from one part of the carry to the next.
        reached = body.program.depending_on(moving)
        carried = zip(places, body.program.outputs, strict=False)
        moving |= real & {i for i, slot in carried if slot in reached}

    def mark(i: int, x: Marked) -> Marked:
        if i in places and i in moving:
            return Marked(x.array, Motion.CURVED, Sight.NEVER)
        return Marked(x.array, x.motion, max(x.sight, Sight.AFTER) if x.moves else x.sight)

    return [mark(i, x) for i, x in enumerate(operands)]


def is_counted(step: Step, operands: Sequence[Array]) -> bool:
    """Whether a `while` is ended by a counter. An iteration to a tolerance is left whole."""
    (test, _), (tested, _, carry) = _parts_of_while(step, operands)
    traced = trace(test, *tested, *carry)
    return not any(traced.reads(i) and _is_real(x) for i, x in enumerate(carry, len(tested)))


def _is_real(x: Array) -> bool:
    return jnp.issubdtype(jnp.result_type(x), jnp.inexact)


def first_passes(step: Step, *operands: Array) -> list[Array]:
    """The carry of a `while` after a fixed number of passes, and whether it goes on.

    A loop over doses reads them from a table, and makes no more passes than that has rows.
    """
    (test, body), (tested, read, first) = _parts_of_while(step, operands)

    def one_pass(carry: tuple[list[Array], Array], _: None) -> tuple[Any, None]:
        values, goes_on = carry
        goes_on &= test(*tested, *values)[0]
        return (select(goes_on, body(*read, *values), values), goes_on), None

    rows = max((len(x) for x in (*tested, *read) if jnp.ndim(x)), default=0)
    passes = max(rows + 1, WATCHED_PASSES)
    (values, goes_on), _ = lax.scan(one_pass, (first, jnp.bool(True)), length=passes)
    return [*values, goes_on]


def later_passes(
    step: Step, operands: Sequence[Array], carry: list[Array], goes_on: Array
) -> list[Array]:
    """The results of a `while`, from those of `first_passes`."""
    rest = lambda: bind_plainly(step, [*operands[: -len(carry)], *carry])
    return lax.cond(goes_on, rest, lambda: carry)


def _parts_of_while(
    step: Step, operands: Sequence[Array]
) -> tuple[list[Opened], list[list[Array]]]:
    """The test and the body; the constants of each, and the carry."""
    first, last = itertools.accumulate(step.params[name] for name in names.WHILE_CONST_COUNTS)
    functions: list[Opened] = [partial(call, step.params[name]) for name in names.WHILE_PARTS]
    return functions, [list(x) for x in (operands[:first], operands[first:last], operands[last:])]
