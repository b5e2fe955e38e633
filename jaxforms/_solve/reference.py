"""A second solve, of higher order and close to rounding, against which an error is measured."""

from dataclasses import replace

import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.capacity import (
    REFERENCE_PIECES,
    REFERENCE_STATES,
    SUBDOMAINS,
    TRACED_REFERENCE_PIECES,
    TRACED_SUBDOMAINS,
    Limits,
)
from jaxforms._base.precision import real_dtype
from jaxforms._base.status import Status
from jaxforms._base.types import Scalar
from jaxforms._march.options import Options
from jaxforms._march.plan import make_plan
from jaxforms._problem.system import System
from jaxforms._problem.tolerance import tightest_rtol
from jaxforms._program.tracers import is_tracing, namespace, on_host
from jaxforms._record import dense
from jaxforms._record.record import Description, Outcome
from jaxforms._solve.driver import run

_POINTS = 12
# By these factors it is tighter than the tightest rtol that users get, and than their atol.
_TIGHTER_RTOL = {np.dtype(np.float64): 10, np.dtype(np.float32): 2}
_TIGHTER_ATOL = 100
_MORE_SUBDOMAINS = 4  # times the budget of the solve, or the subdomains that it took


def reference_values(
    system: System,
    description: Description,
    outcome: Outcome,
    edges: Float[Array, "edges"] | None,
    t: Float[Array, "times"],
) -> Float[Array, "times states"]:
    """The flat state at times `t`; NaN where this solve fails.

    The other arguments are those of the solution that is being judged. This one must not step
    over a narrow feature which that one was made to see, by `max_length` or by fixed `edges`.
    """
    rtol = np.asarray(tightest_rtol() / _TIGHTER_RTOL[real_dtype()], real_dtype())
    if description.adaptive:
        max_length = outcome.max_length
    elif edges is None:
        max_length = _length_for_lost_edges(outcome, system.size)
    else:
        system, max_length = _with_breakpoints(system, edges), None
    options = Options(
        rtol=rtol,
        atol=outcome.atol / _TIGHTER_ATOL * rtol / outcome.rtol,
        points=_POINTS,
        max_length=max_length,
    )
    own_description, record = run(system, make_plan(system, options), _limits(outcome), None)
    own = own_description.outcome.unpack(on_host(record.outcome))
    # Its terminal event may come a little earlier than the solution's.
    is_beyond = (own.status == Status.TERMINATED.value) & (own.direction * (t - own.t0) > own.end)
    t = namespace(is_beyond).where(is_beyond, own.t0 + own.direction * own.end, t)
    return dense.evaluate(own_description, own, record.rows, t.astype(real_dtype()))


def _length_for_lost_edges(outcome: Outcome, states: int) -> Scalar:
    """With `t_eval` the edges are not kept, but their least gap is, unless they were even.

    One tiny gap must not make this solve endless, so the pieces that it asks for are limited.
    """
    xp = namespace(outcome)
    span = xp.where(outcome.end > 0, outcome.end, np.inf)
    most = TRACED_REFERENCE_PIECES if is_tracing() else REFERENCE_PIECES
    pieces = max(min(most, REFERENCE_STATES // states), 1)
    mean = span / xp.maximum(outcome.counts.subdomains, 1)
    return xp.asarray(xp.minimum(mean, xp.maximum(outcome.max_length, span / pieces)))


def _with_breakpoints(system: System, edges: Float[Array, "edges"]) -> System:
    xp = namespace(system, edges)
    edges = xp.where(xp.isnan(edges), system.t0, edges)  # the padding of a traced solution
    own = () if system.breakpoints is None else (system.breakpoints,)
    return replace(system, breakpoints=xp.concatenate([*own, edges]))


def _limits(outcome: Outcome) -> Limits:
    if is_tracing():
        return Limits(subdomains=_MORE_SUBDOMAINS * TRACED_SUBDOMAINS)
    needed = _MORE_SUBDOMAINS * int(outcome.counts.subdomains)
    return Limits(subdomains=needed if needed > SUBDOMAINS else None)
