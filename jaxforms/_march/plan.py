"""The options of a solve, completed with their defaults, as compiled code takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.capacity import MOST_DENSE_STATES
from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Scalar, Tree
from jaxforms._march.options import Options
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import Tolerance, tightest_rtol
from jaxforms._program.tracers import namespace
from jaxforms._trainers.base import Method, Request
from jaxforms._trainers.newton.trainer import Newton
from jaxforms.forms import Form

_DEFAULT_FORM, _DEFAULT_TRAINER = Form(), Newton()
# Where there is no tolerance to meet, rtol only tells Newton when to stop iterating. It is then
# this many times the tightest.
_UNCHECKED_RTOL = 100


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """Numbers are leaves, so that new ones compile nothing."""

    method: Method
    tolerance: Tolerance
    max_length: Scalar  # with `edges` it limits nothing, and tells `estimate_error` their least gap
    edges: Float[Array, "edges"] | None  # None if they adapt, or are evenly spaced
    t_eval: Float[Array, "*times"] | None
    t_sorted: Float[Array, "times"] | None
    subdomains: int | None = field(metadata={"static": True})  # None if they adapt
    checked: bool = field(metadata={"static": True})  # whether there is a tolerance to meet
    trainer: str = field(metadata={"static": True})

    @property
    def adaptive(self) -> bool:
        return self.subdomains is None

    def for_members(self, values: Mapping[str, Tree]) -> Plan:
        """The plan of a block of a sweep, given the members' `values` by the axes' names."""
        rtol, atol = self.tolerance
        return replace(
            self,
            method=self.method.for_members(values),
            tolerance=Tolerance.of(values.get("rtol", rtol), values.get("atol", atol)),
            max_length=values.get("max_length", self.max_length),
        )


def make_plan(system: System, options: Options) -> Plan:
    if not system.explicit and system.size > MOST_DENSE_STATES:
        raise ValueError(
            f"an ImplicitODE needs dense Jacobians, so it may have at most {MOST_DENSE_STATES:,} "
            f"real states; this one has {system.size:,}"
        )
    adaptive, trainer = options.subdomains is None, options.trainer or _DEFAULT_TRAINER
    request = Request(
        form=options.form or _DEFAULT_FORM,
        points=options.points,
        init=options.init,
        states=system.size,
        adaptive=adaptive,
        checked=adaptive or options.rtol is not None or options.atol is not None,
    )
    method, name, t_eval = trainer._set_up(request), type(trainer).__name__, options.t_eval
    edges = None if isinstance(options.subdomains, int | None) else options.subdomains
    default_rtol = method.traits.default_rtol
    if not request.checked:
        default_rtol = _UNCHECKED_RTOL * tightest_rtol()
    if options.rtol is None and default_rtol is None:
        raise ValueError(
            f"{name} has no default accuracy: give either `subdomains` (as the paper does, for "
            "example subdomains=100) or `rtol`"
        )
    return Plan(
        method=method,
        tolerance=Tolerance.of(
            rtol=_or_default(options.rtol, default_rtol),
            atol=_or_default(options.atol, np.zeros(system.size)),
        ),
        max_length=_or_default(options.max_length, np.inf) if edges is None else _least_gap(edges),
        edges=edges,
        t_eval=t_eval,
        t_sorted=None if t_eval is None else namespace(t_eval).sort(t_eval.ravel()),
        subdomains=options.subdomains if edges is None else len(edges) - 1,
        checked=request.checked,
        trainer=name,
    )


def _least_gap(edges: Float[Array, "edges"]) -> Scalar:
    xp = namespace(edges)
    return xp.asarray(xp.abs(xp.diff(edges)).min())


def _or_default(value: Array | None, default: float | np.ndarray | None) -> Array:
    return np.asarray(default, real_dtype()) if value is None else value
