"""The options of `solve` and `sweep`. Each is declared, described and checked here."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.capacity import MOST_COUNTED, MOST_FIXED_SUBDOMAINS, Limits
from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Scalar, Vector
from jaxforms._inputs.checks import as_count, as_real, as_reals, as_switch, refuse_unknown
from jaxforms._inputs.states import like_state
from jaxforms._problem.span import time_slack
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import tightest_rtol
from jaxforms._program.tracers import is_traced, namespace
from jaxforms._trainers.base import Trainer
from jaxforms.forms import Form
from jaxforms.forms._form import require_form
from jaxforms.forms._starts import as_start

# check(value, name, system) returns the value as it is used, or raises.
Check = Callable[[Any, str, System], Any]

_ROUNDED_DOWN = 0.99  # the tightest rtol is still accepted after it has been rounded


def _rtol(value: Any, name: str, system: System) -> Scalar:
    """A traced one that cannot be met becomes NaN, and so a status."""
    rtol = as_real(value, name)
    is_usable = (rtol >= _ROUNDED_DOWN * tightest_rtol()) & (rtol < 1)
    if not is_traced(rtol) and not is_usable:
        raise ValueError(
            f"rtol must be below 1, and at least {tightest_rtol():g}, which is what the precision "
            f"of {real_dtype()} can meet; got {rtol}"
        )
    return namespace(rtol).where(is_usable, rtol, np.nan)


def _atol(value: Any, name: str, system: System) -> Vector:
    """One entry for each real state."""
    packing = system.signature.state
    if isinstance(value, float) and 0 <= value < np.inf:  # the usual case, made quick
        return np.full(packing.size, value, real_dtype())
    state = packing.unpack(np.zeros(packing.size))
    if system.signature.second_order:
        shaped = (like_state(value, state[0], name, broadcast=True),) * 2
    else:
        shaped = like_state(value, state, name, broadcast=True)
    for_both_parts = jax.tree.map(
        lambda x, like: x * (1 + 1j) if like.dtype.kind == "c" else x, shaped, state
    )
    atol = as_reals(packing.pack(for_both_parts), name)
    if not is_traced(atol) and (atol < 0).any():
        raise ValueError(f"atol must not be negative, got {value}")
    return atol


def _form(value: Any, name: str, system: System) -> Form:
    require_form(value)
    return value


def _trainer(value: Any, name: str, system: System) -> Trainer:
    if isinstance(value, type) or not isinstance(value, Trainer):
        raise TypeError(
            "trainer must be Newton(), LevenbergMarquardt(), Adam(epochs) or Optax(...), "
            f"got {value!r}"
        )
    return value


def _subdomains(value: Any, name: str, system: System) -> int | Float[Array, "edges"]:
    if not isinstance(value, list | tuple | range) and np.ndim(value) == 0:
        return as_count(value, name, 1, MOST_FIXED_SUBDOMAINS)
    edges, t0, t1 = as_reals(value, name), system.t0, system.t1
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError(
            f"subdomains must be a count or at least two edges, got shape {edges.shape}"
        )
    if is_traced(edges, t0, t1):
        return edges
    if (np.diff(edges) * (1 if t1 >= t0 else -1) <= 0).any():
        raise ValueError(
            "the edges in `subdomains` must be sorted from the start of the span to its end, "
            "strictly increasing (or decreasing, for a backward span)"
        )
    if max(abs(edges[0] - t0), abs(edges[-1] - t1)) > time_slack(t0, t1):
        raise ValueError(
            f"the edges in `subdomains` must start and end with t_span, ({t0}, {t1}); they "
            f"run from {edges[0]} to {edges[-1]}"
        )
    return edges


def _length(value: Any, name: str, system: System) -> Scalar:
    return as_real(value, name, positive=True, finite=False)


def _count(least: int) -> Check:
    return lambda value, name, _: as_count(value, name, least, MOST_COUNTED)


def _option(check: Check, default: Any = None) -> Any:
    return field(default=default, metadata={"check": check})


@dataclass(frozen=True, kw_only=True)
class Options:
    """
    rtol, atol
        The error allowed on each subdomain is ``atol + rtol * |u|``. `rtol` defaults to 1e-8
        and may go down to 1e-13. `atol` is a number or shaped like the state; left out, every
        component keeps its relative accuracy, whatever its units.
    form
        A `Form`; what it leaves out is the trainer's choice.
    trainer
        `Newton` (the default), `LevenbergMarquardt`, `Adam` or `Optax`.
    init
        The initial weights, `Constant` or `Uniform`, for the trainers of all weights.
    subdomains
        A count of equal subdomains, or their edges. Left out, they adapt to the tolerance. A
        fixed partition is checked against a tolerance only if one is given.
    points
        Training points in each subdomain.
    max_length
        The longest adaptive subdomain.
    t_eval
        Keep only the values at these times, as `Solution.u_eval`.
    max_subdomains
        The budget: 1,000,000 by default. Under a JAX transformation it is also the size of a
        buffer and defaults to 4,096, as it does for the trainers of all weights.
    max_events
        The budget of events. By default there is none, except under a JAX transformation, where
        it is also the size of a buffer and defaults to 1,024.
    throw
        Whether an eager call raises `SolveError` when it fails. A traced call never does: see
        `Solution.success`.
    progress
        Show a bar at once, or never. By default it appears after two seconds.
    """

    rtol: Any = _option(_rtol)
    atol: Any = _option(_atol)
    form: Any = _option(_form)
    trainer: Any = _option(_trainer)
    init: Any = _option(lambda value, *_: as_start(value))
    subdomains: Any = _option(_subdomains)
    points: Any = _option(_count(least=2))
    max_length: Any = _option(_length)
    t_eval: Any = _option(lambda value, name, _: as_reals(value, name))
    max_subdomains: Any = _option(_count(least=1))
    max_events: Any = _option(_count(least=1))
    throw: bool = _option(lambda value, name, _: as_switch(value, name), default=True)
    progress: bool | None = _option(lambda value, name, _: as_switch(value, name))

    def __post_init__(self) -> None:
        if self.subdomains is not None and self.max_length is not None:
            raise ValueError(
                "max_length limits adaptive subdomains: leave out either it or `subdomains`"
            )

    @classmethod
    def of(cls, given: Mapping[str, Any], system: System) -> Options:
        """The options that a user has `given` for this system. None means the default."""
        refuse_unknown(given, OPTION_NAMES, "option")
        return cls(**{k: _CHECKS[k](x, k, system) for k, x in given.items() if x is not None})

    @property
    def limits(self) -> Limits:
        return Limits(subdomains=self.max_subdomains, events=self.max_events)


_CHECKS: dict[str, Check] = {own.name: own.metadata["check"] for own in fields(Options)}
OPTION_NAMES = tuple(_CHECKS)


def shows_options[Function: Callable[..., Any]](function: Function) -> Function:
    """Spell the `**options` of a function out in its signature and at the end of its docstring."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    options = inspect.signature(Options).parameters.values()
    function.__signature__ = signature.replace(parameters=[*own, *options])  # type: ignore[attr-defined]
    function.__doc__ = f"{inspect.getdoc(function)}\n{inspect.getdoc(Options)}"
    return function
