"""The collocation polynomial neural form and its time derivative."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxforms._base.capacity import MOST_HIDDEN, MOST_ORDER
from jaxforms._base.precision import real_dtype
from jaxforms._inputs.checks import as_choice, as_count, as_switch
from jaxforms._program.settings import own_settings
from jaxforms.forms._network import Networks, Weights, networks

PAPER_ORDER, PAPER_HIDDEN = 3, 5


@dataclass(frozen=True)
class Form:
    """The neural form on a subdomain of length h that starts at (t0, u0).

    In local time s = (t - t0) / h,

    - ``"tsm"``:  u = u0 + h sum_k N_k(s) s^k, which meets u0 by construction;
    - ``"mtsm"``: u = N_1(s) + h sum_{k>1} N_k(s) s^(k-1), which learns it.

    Parameters
    ----------
    kind
        ``"tsm"`` or ``"mtsm"``.
    order
        The number m of networks for each component of the state.
    hidden
        Sigmoid neurons in each network. This and `order` default to the trainer's choice.
    output_bias
        Whether the networks have the bias gamma.
    local_time
        If False, the networks take t and are multiplied by powers of t - t0, as published.
    """

    kind: str = "tsm"
    _: KW_ONLY
    order: Any = None
    hidden: Any = None
    output_bias: bool = True
    local_time: bool = True

    def __post_init__(self) -> None:
        kind = self.kind.lower() if isinstance(self.kind, str) else self.kind
        order, hidden = self.order, self.hidden
        vars(self).update(
            kind=as_choice(kind, "kind", ("tsm", "mtsm")),
            order=None if order is None else as_count(order, "order", 1, MOST_ORDER),
            hidden=None if hidden is None else as_count(hidden, "hidden", 0, MOST_HIDDEN),
            output_bias=as_switch(self.output_bias, "output_bias"),
            local_time=as_switch(self.local_time, "local_time"),
        )
        if self.hidden == 0 and not self.output_bias:
            raise ValueError("a form with hidden=0 and output_bias=False has no weights")


def require_form(form: Any) -> None:
    if not isinstance(form, Form):
        raise TypeError(f"form must be like Form('tsm', order=3), got {form!r}")


@cache
def with_defaults(form: Form, order: int = PAPER_ORDER, hidden: int = PAPER_HIDDEN) -> Form:
    """`form`, with these sizes where it leaves them open."""
    return replace(
        form, order=form.order or order, hidden=hidden if form.hidden is None else form.hidden
    )


@own_settings()
def neural_form(
    form: Form,
    weights: Weights,
    t0: ArrayLike,
    h: ArrayLike,
    u0: ArrayLike,
    s: ArrayLike,
    *,
    networks: Networks = networks,
) -> Float[Array, "..."]:
    """The value of the form at t = t0 + s h, on the subdomain of length h that starts at (t0, u0).

    `s` broadcasts against the states: a number gives the shape (states,), and a column of shape
    (points, 1) gives (points, states). The order and the neurons are those of `weights`. Another
    function of ``(weights, x)`` may take the place of `networks`.
    """
    require_form(form)
    start, factor, series = _terms(form, weights, t0, h, u0, s, networks)
    return start + factor * series


@own_settings()
def value_and_derivative(
    form: Form,
    weights: Weights,
    t0: ArrayLike,
    h: ArrayLike,
    u0: ArrayLike,
    s: ArrayLike,
    *,
    networks: Networks = networks,
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """`neural_form` and its derivative in t, which `jax.jacfwd` takes in the same pass."""
    require_form(form)
    # A slope needs a length, so an empty subdomain is given 1, and its value leaves that out.
    h, extent = jnp.where(h == 0, 1, h), jnp.where(h == 0, 0, 1)
    s = jnp.asarray(s) if form.local_time else extent * jnp.asarray(s)

    def later_by(dt: Array) -> tuple[Array, Array]:
        start, factor, series = _terms(form, weights, t0, h, u0, s + dt / h, networks)
        return start + factor * series, start + extent * factor * series

    du, u = jax.jacfwd(later_by, has_aux=True)(jnp.zeros((), real_dtype()))
    return u, du


def _terms(
    form: Form,
    weights: Weights,
    t0: ArrayLike,
    h: ArrayLike,
    u0: ArrayLike,
    s: ArrayLike,
    networks: Networks,
) -> tuple[Array, Array, Array]:
    """The three terms of u = start + factor * series."""
    if form.local_time:
        x = power = jnp.asarray(s)
        factor = h * power
    else:
        factor = power = jnp.asarray(s) * h
        x = t0 + power
    if not form.output_bias:
        weights = weights._replace(gamma=jnp.zeros_like(weights.gamma))
    N = networks(weights, x)
    start, coefficients = (jnp.asarray(u0), N) if form.kind == "tsm" else (N[0], N[1:])
    series = jnp.zeros_like(N[0])
    for N_k in reversed(list(coefficients)):  # Horner's rule
        series = N_k + power * series
    return start, factor, series
