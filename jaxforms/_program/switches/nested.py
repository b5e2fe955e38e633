"""Calls, branches, extremes and short loops as plain operations, whose switches can be seen."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Jaxpr

from jaxforms._base.capacity import MOST_UNROLLED
from jaxforms._base.trees import differentiable_if
from jaxforms._program import names
from jaxforms._program.jaxprs import evaluate
from jaxforms._program.steps import Step, bind_plainly

Opened = Callable[..., list[Array]]


def opened(step: Step) -> Opened | None:
    """A function of the operands that gives the step's results; None if it cannot be opened."""
    if step.effects:
        return None
    if step.name in names.BODY_OF_CALL:
        return partial(call, step.params[names.BODY_OF_CALL[step.name]])
    if step.name == names.COND:
        return partial(_all_branches, step.params[names.COND_BRANCHES])
    if step.name == names.SCAN and 0 < step.params[names.SCAN_LENGTH] <= MOST_UNROLLED:
        return partial(_unrolled, step)
    if step.name in names.EXTREMES | names.PLACES_OF_EXTREMES:
        return partial(_tournament, step)
    return _clamped if step.name == names.CLAMP else None


def call(body: Jaxpr, *operands: Array) -> list[Array]:
    return evaluate(body, body.consts, *operands)


def _all_branches(branches: Sequence[Jaxpr], index: Array, *operands: Array) -> list[Array]:
    results = [call(x, *differentiable_if(index == k, operands)) for k, x in enumerate(branches)]
    return [lax.select_n(index, *cases) for cases in zip(*results, strict=True)]


def _clamped(least: Array, x: Array, most: Array) -> list[Array]:
    return [jnp.minimum(jnp.maximum(x, least), most)]


def _tournament(step: Step, x: Array) -> list[Array]:
    """The largest or least entry, or its place, from rounds in which neighbours meet."""
    axes, seeks_place = step.params[names.REDUCED_AXES], step.name in names.PLACES_OF_EXTREMES
    result = jax.eval_shape(lambda x: bind_plainly(step, [x]), x)
    x = jnp.moveaxis(x, axes, range(len(axes))).reshape(-1, *result.shape)
    sign = 1 if step.name in names.LARGEST else -1
    x, places = sign * x, lax.broadcasted_iota(result.dtype, x.shape, 0)
    while len(x) > 1:
        first, second, odd = slice(0, -1, 2), slice(1, None, 2), slice(len(x) // 2 * 2, None)
        if seeks_place:
            wins = x[first] >= x[second]
            places = jnp.concatenate([jnp.where(wins, places[first], places[second]), places[odd]])
            winners = jnp.where(wins, x[first], x[second])
        else:
            winners = jnp.maximum(x[first], x[second])
        x = jnp.concatenate([winners, x[odd]])
    return [places[0] if seeks_place else sign * x[0]]


class Loop(NamedTuple):
    """A scan. Its operands are constants, the carry, and arrays with a row for each pass."""

    body: Opened  # of one of each, to the next carry and a row of each other result
    length: int
    backwards: bool
    constants: int
    carried: int

    @classmethod
    def of(cls, step: Step, operands: Sequence[Array]) -> Loop:
        """The counts are read from the shapes, which change less than JAX's parameters do."""
        body = step.params[names.SCAN_BODY]
        results = jax.eval_shape(lambda *operands: bind_plainly(step, operands), *operands)
        carried = sum(x.ndim == y.aval.ndim for x, y in zip(results, body.outvars, strict=True))
        whole = sum(jnp.ndim(x) == y.aval.ndim for x, y in zip(operands, body.invars, strict=True))
        return cls(
            body=partial(call, body),
            length=step.params[names.SCAN_LENGTH],
            backwards=step.params[names.SCAN_BACKWARDS],
            constants=whole - carried,
            carried=carried,
        )

    def split[Item](self, operands: Sequence[Item]) -> tuple[list[Item], list[Item], list[Item]]:
        first, last = self.constants, self.constants + self.carried
        return list(operands[:first]), list(operands[first:last]), list(operands[last:])


def _unrolled(step: Step, *operands: Array) -> list[Array]:
    loop = Loop.of(step, operands)
    (constants, carry, tables), passes, rows = loop.split(operands), range(loop.length), {}
    for i in reversed(passes) if loop.backwards else passes:
        found = loop.body(*constants, *carry, *(x[i] for x in tables))
        carry, rows[i] = found[: loop.carried], found[loop.carried :]
    return [*carry, *map(jnp.stack, zip(*(rows[i] for i in passes), strict=True))]
