"""The collocation polynomial neural form and its time derivative."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxforms._base.precision import real_dtype
from jaxforms._program.kernels import short_sum
from jaxforms._program.tracers import namespace
from jaxforms.inputs import as_choice, as_count
from jaxforms.network import Weights, frozen_networks, networks, split_weights


@dataclass(frozen=True)
class Form:
    """The neural form on a subdomain of length h that starts at (t0, u0).

    In local time s = (t - t0) / h,

    - ``"tsm"``:  u = u0 + h sum_k N_k(s) s^k, which meets u0 by construction;
    - ``"mtsm"``: u = N_1(s) + h sum_{k>1} N_k(s) s^(k-1), which learns it.

    Parameters
    ----------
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
        vars(self).update(
            kind=as_choice(kind, "kind", ("tsm", "mtsm")),
            order=None if self.order is None else as_count(self.order, "order", 1, 100),
            hidden=None if self.hidden is None else as_count(self.hidden, "hidden", 0, 10_000),
            output_bias=as_choice(self.output_bias, "output_bias", (False, True)),
            local_time=as_choice(self.local_time, "local_time", (False, True)),
        )
        if self.hidden == 0 and not self.output_bias:
            raise ValueError("a form with hidden=0 and output_bias=False has no weights")

    @cache  # noqa: B019 (forms are few and small)
    def with_defaults(self, order: int, hidden: int) -> "Form":
        return replace(
            self,
            order=self.order or order,
            hidden=hidden if self.hidden is None else self.hidden,
        )


def neural_form(
    form: Form,
    weights: Weights,
    t0: Array,
    h: Array,
    u0: Array,
    s: Array,
    networks: Callable[[Weights, Array], Array] = networks,
) -> tuple[Array, Array]:
    """The form and its time derivative at t = t0 + s h. All trailing axes broadcast."""
    h = jnp.where(h == 0, 1, h)  # an empty subdomain holds only s = 0, where h is arbitrary

    def value(dt: Array) -> tuple[Array, Array]:
        if form.local_time:
            x = power = s + dt / h
            factor = h * power
        else:
            factor = power = s * h + dt
            x = t0 + power
        N = networks(weights, x)
        first, rest = (u0, N) if form.kind == "tsm" else (N[0], N[1:])
        series = jnp.zeros_like(N[0])
        for N_k in reversed(list(rest)):
            series = N_k + power * series
        u = first + factor * series
        return u, u

    du, u = jax.jacfwd(value, has_aux=True)(jnp.zeros((), real_dtype()))
    return u, du


@dataclass(frozen=True, eq=False)
class Ansatz:
    """A form, and how the numbers stored for each subdomain give its weights.

    Without a `basis` they are the weights, shape (m, 3 H + 1, states). With one, the hidden
    weights are shared, and they are coefficients c, shape (states, p), of p fixed sets of
    output weights: rho = basis.rho @ c. The form is then linear in c.
    """

    form: Form
    basis: Weights | None = None  # nu, eta: (m, H); rho: (m, H, p); gamma: (m, p)

    @cached_property
    def _key(self) -> Any:
        return self.form, self.basis and tuple(array.tobytes() for array in self.basis)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ansatz) and self._key == other._key

    def shape(self, states: int) -> tuple[int, ...]:
        if self.basis is None:
            return self.form.order, 3 * self.form.hidden + 1, states
        return states, self.basis.gamma.shape[1]

    def evaluate(
        self, data: Array, t0: Array, h: Array, u0: Array, s: Array
    ) -> tuple[Array, Array]:
        """u and u', shape (T, states), at T fractions `s`.

        The other arguments lead with an axis of length T, or of length 1 for one subdomain.
        """
        if self.basis is None:
            weights = split_weights(jnp.moveaxis(data, 0, -1))
            u, du = neural_form(self.form, weights, t0, h, u0.T, s)
            return u.T, du.T
        # By linearity: evaluate the p basis forms, then combine them for each state.
        nu, eta, rho, gamma = (w.astype(real_dtype())[..., None] for w in self.basis)
        basis = Weights(nu[..., None], eta[..., None], rho, gamma)
        B, dB = neural_form(self.form, basis, 0.0, 1.0, 0.0, s, frozen_networks)
        return u0 + h[:, None] * short_sum(B.T[:, None], 2, data), short_sum(dB.T[:, None], 2, data)

    def weights(self, data: Array) -> Weights:
        """The weights of all subdomains, in the shapes of `Solution.weights`."""
        xp = namespace(data)
        if self.basis is None:
            stacked = xp.moveaxis(data, 0, -1)
            return Weights(*(xp.moveaxis(w, (-1, -2), (0, 1)) for w in split_weights(stacked)))
        nu, eta, rho, gamma = self.basis
        rho = xp.tensordot(data, np.moveaxis(rho, -1, 0), 1)
        shared = xp.broadcast_to(nu, rho.shape), xp.broadcast_to(eta, rho.shape)
        return Weights(*shared, rho, data @ gamma.T)
