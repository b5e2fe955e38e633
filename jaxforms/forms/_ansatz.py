"""How the numbers that a solution stores for a subdomain give its neural form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Scalar, Vector
from jaxforms._program.kernels import polynomial, short_sum, small_product
from jaxforms._program.tracers import namespace
from jaxforms.forms._fast_networks import frozen_networks
from jaxforms.forms._form import Form, value_and_derivative
from jaxforms.forms._network import Weights, split_weights

Data = Float[Array, "*data"]  # the stored numbers of one subdomain
# u and u' of a fitted form at some fractions, each of shape (samples, states).
Curve = Callable[[Float[Array, "samples"]], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Ansatz:
    """A form, and the meaning of the *data* that is stored for each subdomain.

    Without a `basis` the data are the stacked weights, of shape (m, 3 H + 1, states). With one,
    all subdomains share their hidden weights, and the data are coefficients c, of shape
    (states, p), of p fixed sets of output weights: rho = basis.rho @ c. The form is linear in c.
    """

    form: Form
    basis: Weights | None = None  # nu and eta: (m, H); rho: (m, H, p); gamma: (m, p)
    # The basis forms over s, then their slopes, in powers of 2 s - 1. Only the march needs them.
    series: Float[np.ndarray, "p 2*terms"] | None = None

    @cached_property
    def _key(self) -> Any:
        return self.form, self.basis and tuple(array.tobytes() for array in self.basis)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ansatz) and self._key == other._key

    def shape(self, states: int) -> tuple[int, ...]:
        """The shape of one subdomain's data."""
        if self.basis is None:
            return self.form.order, 3 * self.form.hidden + 1, states
        return states, self.basis.gamma.shape[1]

    def of_first(self, states: int, data: Data) -> Data:
        """The data of the first so many states."""
        return data[tuple(map(slice, self.shape(states)))]

    def evaluate(
        self,
        data: Float[Array, "#times *data"],
        t0: Float[Array, "#times"],
        h: Float[Array, "#times"],
        u0: Float[Array, "#times states"],
        s: Float[Array, "times"],
    ) -> tuple[Float[Array, "times states"], Float[Array, "times states"]]:
        """u and u' at the fractions `s`, each of its own subdomain or all of the same one."""
        if self.basis is None:
            weights = split_weights(jnp.moveaxis(data, 0, -1))
            u, du = value_and_derivative(self.form, weights, t0, h, u0.T, s)
            return u.T, du.T
        # By linearity: evaluate the p basis forms, then combine them for each state.
        nu, eta, rho, gamma = (w.astype(real_dtype())[..., None] for w in self.basis)
        basis = Weights(nu=nu[..., None], eta=eta[..., None], rho=rho, gamma=gamma)
        B, dB = value_and_derivative(self.form, basis, 0.0, 1.0, 0.0, s, networks=frozen_networks)
        u = u0 + h[:, None] * short_sum(B.T[:, None], 2, data)
        return u, short_sum(dB.T[:, None], 2, data)

    def curve(self, data: Data, t0: Scalar, h: Scalar, u0: Vector) -> Curve:
        """`evaluate` for one subdomain, on which a search looks at many fractions."""
        if self.series is None:
            return partial(self.evaluate, data[None], t0, h[None], u0[None])
        coefficients = small_product(data, self.series.astype(real_dtype()))
        coefficients = coefficients.reshape(len(data), 2, -1)

        def curve(s: Float[Array, "samples"]) -> tuple[Array, Array]:
            mean, du = jnp.unstack(polynomial(coefficients, 2 * s - 1), axis=1)
            return (u0[:, None] + h * s * mean).T, du.T

        return curve

    def weights(self, data: Float[Array, "subdomains *data"]) -> Weights:
        """The weights of all subdomains, in the shapes of `Solution.weights`."""
        xp = namespace(data)
        if self.basis is None:
            stacked = xp.moveaxis(data, 0, -1)
            return Weights(*(xp.moveaxis(w, (-1, -2), (0, 1)) for w in split_weights(stacked)))
        rho = xp.tensordot(data, np.moveaxis(self.basis.rho, -1, 0), 1)
        return Weights(
            nu=xp.broadcast_to(self.basis.nu, rho.shape),
            eta=xp.broadcast_to(self.basis.eta, rho.shape),
            rho=rho,
            gamma=data @ self.basis.gamma.T,
        )
