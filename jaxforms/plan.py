"""The options of a solve, checked and completed."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms._program.tracers import is_traced, namespace
from jaxforms.form import Form
from jaxforms.inputs import as_count, as_real, as_reals, like_state
from jaxforms.system import System
from jaxforms.tolerance import Tolerance, tightest_rtol
from jaxforms.trainers.base import Method, Request, Trainer
from jaxforms.trainers.newton import Newton
from jaxforms.trainers.stiffness import MOST_STATES

MOST_FIXED_SUBDOMAINS = 10_000_000
LOOSEST_RTOL = 1e-2
_DEFAULT_FORM = Form()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """Numbers are leaves, so that new ones compile nothing."""

    method: Method
    tolerance: Tolerance
    max_length: Array
    edges: Array | None
    t_eval: Array | None
    t_sorted: Array | None
    subdomains: int | None = field(metadata={"static": True})  # None if they adapt
    checked: bool = field(metadata={"static": True})
    trainer: str = field(metadata={"static": True})

    @property
    def adaptive(self) -> bool:
        return self.subdomains is None

    def with_outputs(self, t_eval: Any) -> "Plan":
        if t_eval is None:
            return self
        t_eval = as_reals(t_eval, "t_eval")
        return replace(self, t_eval=t_eval, t_sorted=namespace(t_eval).sort(t_eval.ravel()))


def make_plan(
    system: System,
    *,
    rtol: Any = None,
    atol: Any = None,
    form: Any = None,
    trainer: Any = None,
    init: Any = None,
    subdomains: Any = None,
    points: Any = None,
    max_length: Any = None,
    t_eval: Any = None,
) -> Plan:
    trainer = Newton() if trainer is None else trainer
    form = _DEFAULT_FORM if form is None else form
    if isinstance(trainer, type) or not hasattr(trainer, "set_up"):
        raise TypeError(
            f"trainer must be Newton(), LevenbergMarquardt(), Adam(epochs) or Optax(...), "
            f"got {trainer!r}"
        )
    if not isinstance(form, Form):
        raise TypeError(f"form must be like Form('tsm', order=3), got {form!r}")
    adaptive = subdomains is None
    checked = adaptive or rtol is not None or atol is not None
    if not adaptive and max_length is not None:
        raise ValueError(
            "max_length limits adaptive subdomains: leave out either it or `subdomains`"
        )
    if not system.explicit and system.size > MOST_STATES:
        raise ValueError(
            f"an ImplicitODE needs dense Jacobians, so it may have at most {MOST_STATES:,} real "
            f"states; this one has {system.size:,}"
        )
    points = None if points is None else as_count(points, "points", 2)
    count, edges = (None, None) if adaptive else _partition(system, subdomains)
    plan = Plan(
        method=trainer.set_up(Request(form, points, init, system.size, adaptive, checked)),
        tolerance=Tolerance(_rtol(rtol, trainer, checked), absolute_tolerance(system, atol)),
        max_length=as_real(
            np.inf if max_length is None else max_length, "max_length", positive=True, finite=False
        ),
        edges=edges,
        t_eval=None,
        t_sorted=None,
        subdomains=count,
        checked=checked,
        trainer=type(trainer).__name__,
    ).with_outputs(t_eval)
    if t_eval is not None:
        require_within(plan.t_eval, system.t0, system.t1, "t_eval")
    return plan


def _rtol(rtol: Any, trainer: Trainer, checked: bool) -> Array:
    if rtol is None:
        # With nothing to check, it only tells Newton when to stop iterating.
        rtol = trainer.default_rtol() if checked else 100 * tightest_rtol()
    if rtol is None:
        raise ValueError(
            f"{type(trainer).__name__} has no default accuracy: give either `subdomains` (as the "
            "paper does, for example subdomains=100) or `rtol`"
        )
    return relative_tolerance(as_real(rtol, "rtol"))


def relative_tolerance(rtol: Array) -> Array:
    """Each `rtol` as it is used. A traced one that cannot be met becomes NaN, and so a status."""
    xp, usable = namespace(rtol), (rtol >= 0.99 * tightest_rtol()) & (rtol < 1)
    if not is_traced(rtol) and not usable.all():
        raise ValueError(
            f"rtol must be below 1, and at least {tightest_rtol():g}, which is what the precision "
            f"of {real_dtype()} can meet; got {rtol[~usable][0]}"
        )
    return xp.where(usable, xp.minimum(rtol, LOOSEST_RTOL), np.nan)


def absolute_tolerance(system: System, atol: Any) -> Array:
    """One entry for each real state."""
    packing = system.signature.state
    if atol is None:
        return np.zeros(packing.size, real_dtype())
    if isinstance(atol, float) and 0 <= atol < np.inf:  # the usual case, made quick
        return np.full(packing.size, atol, real_dtype())
    state = packing.unpack(np.zeros(packing.size))
    if system.signature.second_order:
        shaped = (like_state(atol, state[0], "atol", broadcast=True),) * 2
    else:
        shaped = like_state(atol, state, "atol", broadcast=True)
    both_parts = jax.tree.map(
        lambda x, like: x * (1 + 1j) if like.dtype.kind == "c" else x, shaped, state
    )
    flat = as_reals(packing.pack(both_parts), "atol")
    if not is_traced(flat) and (flat < 0).any():
        raise ValueError(f"atol must not be negative, got {atol}")
    return flat


def _partition(system: System, subdomains: Any) -> tuple[int, Array | None]:
    if not isinstance(subdomains, list | tuple | range) and np.ndim(subdomains) == 0:
        return as_count(subdomains, "subdomains", 1, MOST_FIXED_SUBDOMAINS), None
    edges = as_reals(subdomains, "subdomains")
    if edges.ndim != 1 or len(edges) < 2:
        raise ValueError(
            f"subdomains must be a count or at least two edges, got shape {edges.shape}"
        )
    if not is_traced(edges, system.t0, system.t1):
        t0, t1 = system.t0, system.t1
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
    return len(edges) - 1, edges


def time_slack(t0: Array, t1: Array) -> Array:
    """How far rounding may carry a time that is meant to be an end of the span."""
    return 4 * np.finfo(real_dtype()).eps * namespace(t0, t1).maximum(abs(t0), abs(t1))


def require_within(t: Array, t0: Array, t1: Array, name: str) -> None:
    if t.size == 0 or is_traced(t, t0, t1):
        return
    low, high, slack = min(t0, t1), max(t0, t1), time_slack(t0, t1)
    if t.min() < low - slack or t.max() > high + slack:
        raise ValueError(
            f"{name} runs from {t.min()} to {t.max()}, outside the span ({t0}, {t1}). A solution "
            "is never extrapolated: solve on a longer t_span"
        )
