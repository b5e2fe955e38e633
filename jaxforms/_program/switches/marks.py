"""How each value in an equation moves with the time and the state, while the modes are held."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxforms._base.capacity import LEAST_WIDE
from jaxforms._program import names
from jaxforms._program.steps import Step
from jaxforms._program.switches.intervals import BOUNDED


class Motion(enum.IntEnum):
    NONE = 0
    LINEAR = 1
    CURVED = 2


class Sight(enum.IntEnum):
    """When the course of a value is known."""

    AHEAD = 0  # It reads only the time, by operations that have bounds.
    AFTER = 1  # Once a subdomain is trained.
    NEVER = 2  # It comes from a callback, and has no slope.


class Spread(enum.IntEnum):
    """How many of the moving numbers a large array is made from."""

    FEW = 0  # It is one of them against a table, as x - centres is.
    MANY = 1  # Each entry has its own, as on a grid.
    MIXED = 2  # It comes from a product with a matrix, as in a network.


@dataclass(frozen=True, eq=False)
class Marked:
    array: Array
    motion: Motion = Motion.NONE
    sight: Sight = Sight.AHEAD
    # The linear arguments of exponentials in it. A sum or a product of those is no pulse, but
    # another function of them may be, as 1 / (1 + exp(-x)) is a step.
    exponents: tuple[Marked, ...] = ()
    has_abs: bool = False  # of the state; dividing by it may make a jump, as in v / |v|
    is_clipped: bool = False  # by `max` or `min`, so that it may be constant at zero
    made_from: Spread = Spread.MANY

    @property
    def moves(self) -> bool:
        return self.motion != Motion.NONE

    @property
    def spread(self) -> Spread:
        return self.made_from if self.moves and jnp.size(self.array) >= LEAST_WIDE else Spread.FEW


def marked(x: Any) -> Marked:
    return x if isinstance(x, Marked) else Marked(x)


def like(results: Any, operands: Sequence[Marked], **changes: Any) -> Any:
    """The `results` of an operation, each marked as the worst of its `operands`."""
    exponents = {id(z): z for x in operands for z in x.exponents}
    worst: dict[str, Any] = {
        "motion": max((x.motion for x in operands), default=Motion.NONE),
        "sight": max((x.sight for x in operands), default=Sight.AHEAD),
        "exponents": tuple(exponents.values()),
        "has_abs": any(x.has_abs for x in operands),
        "is_clipped": any(x.is_clipped for x in operands),
        "made_from": max((x.spread for x in operands), default=Spread.FEW),
    }
    return jax.tree.map(lambda x: Marked(x, **worst | changes), results)


def after_smooth(step: Step, operands: Sequence[Marked], results: Any) -> tuple[Any, list[Marked]]:
    """The marked `results` of a step that is no site, and the arguments of pulses that it shows."""
    moving, whole = [x for x in operands if x.moves], like(0, operands)
    sight = max(whole.sight, _sight_through(step, len(moving), results))
    is_scaled = step.name in names.PRODUCTS or (
        step.name == names.QUOTIENT and not operands[1].moves
    )
    made_from = Spread.MIXED if step.name == names.PRODUCT else whole.made_from
    marked_results = partial(like, results, operands, sight=sight, made_from=made_from)
    if step.name in names.LINEAR or (is_scaled and len(moving) == 1):
        return marked_results(), []

    def curved(exponents: tuple[Marked, ...]) -> Any:
        return marked_results(motion=Motion.CURVED, exponents=exponents)

    if is_scaled:
        return curved(whole.exponents), []
    argument = replace(moving[0], exponents=())
    is_exponential = step.name in names.EXPONENTIALS
    if step.name == names.POWER and not operands[0].moves:  # as in 2 ** x
        argument = replace(argument, array=argument.array * jnp.log(operands[0].array))
        is_exponential = True
    if is_exponential and whole.motion == Motion.LINEAR:
        return curved((argument,)), []
    return curved(()), [
        *whole.exponents,
        *[argument] * (is_exponential or step.name in names.PULSES),
    ]


def _sight_through(step: Step, moving: int, results: Any) -> Sight:
    if step.may_lack_forward_rule and step.name != names.CUSTOM_JVP:
        return Sight.NEVER
    is_real = all(x.dtype.kind == "f" for x in jax.tree.leaves(results))
    has_bounds = step.name in BOUNDED and not (step.name == names.POWER and moving > 1)
    return Sight.AHEAD if is_real and has_bounds else Sight.AFTER
