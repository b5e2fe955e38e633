"""Whether times lie within a span."""

from jax import Array

from jaxforms._base.precision import epsilon
from jaxforms._program.tracers import is_traced, namespace

_SLACK_ULPS = 4  # what a sum or a `linspace` may lose


def time_slack(t0: Array, t1: Array) -> Array:
    """How far rounding may carry a time that is meant to be an end of the span."""
    return _SLACK_ULPS * epsilon() * namespace(t0, t1).maximum(abs(t0), abs(t1))


def require_within(t: Array, t0: Array, t1: Array, name: str) -> None:
    if t.size == 0 or is_traced(t, t0, t1):
        return
    low, high, slack = min(t0, t1), max(t0, t1), time_slack(t0, t1)
    if t.min() < low - slack or t.max() > high + slack:
        raise ValueError(
            f"{name} runs from {t.min()} to {t.max()}, outside the span ({t0}, {t1}). A solution "
            "is never extrapolated: solve on a longer t_span"
        )
