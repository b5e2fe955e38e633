"""The frozen hidden weights, and the fixed sets of output weights that go with them.

This is worked out once, in NumPy and in float64 whatever the precision of the solve.
"""

import numpy as np
from jaxtyping import Float
from numpy.polynomial import chebyshev

from jaxforms.forms import Form, Weights

_SIGMOID_SLOPE = 1.5  # so that the sigmoids bend over a subdomain, yet stay smooth on it
_MOST_MISMATCH = 1e-6  # past this the weights have lost too many digits to their dependence
_RANK_CUTOFF = 1e-15
_SIGMOID_TERMS = 13  # beyond the points; each gains a digit, from about 1e-3


def least_norm_basis(
    form: Form, nodes: Float[np.ndarray, "points"], vandermonde: Float[np.ndarray, "points points"]
) -> Weights:
    """For each Legendre polynomial, the least output weights whose slope matches it at the nodes.

    The biases are not penalised, so polynomials up to the order are exact. Large weights then
    belong to the high coefficients alone, which are small; a single map from slopes to weights
    would lose five digits.
    """
    m, H, points = form.order, form.hidden, len(nodes)
    centres = (np.arange(H) * m + np.arange(m)[:, None] + 0.5) / max(m * H, 1)
    nu = np.full((m, H), _SIGMOID_SLOPE)
    eta = -nu * centres
    slopes = np.linalg.solve(vandermonde, _features(nu, eta, nodes)[1])
    by_rho, by_gamma, target = slopes[:, : m * H], slopes[:, m * H :], np.eye(points)

    # The biases reach the first `free` coefficients, so the sigmoids must supply the others.
    free = min(m, points) if form.output_bias else 0
    rho = np.linalg.lstsq(by_rho[free:], target[free:], rcond=_RANK_CUTOFF)[0]
    gamma = np.zeros((m, points))
    gamma[:free] = np.linalg.solve(by_gamma[:free, :free], target[:free] - by_rho[:free] @ rho)
    if np.abs(by_rho @ rho + by_gamma @ gamma - target).max() > _MOST_MISMATCH:
        raise ValueError(
            f"the output weights of order {m} with {H} neurons are too nearly dependent to match "
            f"{points} points: raise the order towards the points, or use fewer points"
        )
    return Weights(nu=nu, eta=eta, rho=rho.reshape(m, H, points), gamma=gamma)


def basis_forms(
    basis: Weights, s: Float[np.ndarray, "times"]
) -> tuple[Float[np.ndarray, "times points"], Float[np.ndarray, "times points"]]:
    """The value and the slope of the form of each set of output weights, for u0 = 0 and h = 1."""
    weights = np.concatenate([basis.rho.reshape(-1, basis.gamma.shape[1]), basis.gamma])
    values, slopes = _features(basis.nu, basis.eta, s)
    return values @ weights, slopes @ weights


def basis_series(basis: Weights) -> Float[np.ndarray, "points 2*terms"]:
    """The basis forms over s, then their slopes, as interpolants in powers of 2 s - 1."""
    terms = basis.gamma.shape[1] + _SIGMOID_TERMS
    x = chebyshev.chebpts1(terms)
    s = (x + 1) / 2
    values, slopes = basis_forms(basis, s)
    to_powers = [
        np.pad(chebyshev.cheb2poly(row), (0, terms - 1 - k)) for k, row in enumerate(np.eye(terms))
    ]
    return np.hstack(
        [chebyshev.chebfit(x, y, terms - 1).T @ to_powers for y in (values / s[:, None], slopes)]
    )


def _features(nu: np.ndarray, eta: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each rho, then each gamma, multiplies in the form and in its slope."""
    s, k = s[:, None, None], np.arange(1, len(nu) + 1)[:, None]
    sigma = 1 / (1 + np.exp(-(nu * s + eta)))
    power, dpower = s**k, k * s ** (k - 1)
    slope = nu * sigma * (1 - sigma) * power + sigma * dpower

    def side_by_side(of_rho: np.ndarray, of_gamma: np.ndarray) -> np.ndarray:
        return np.hstack([of_rho.reshape(len(s), -1), of_gamma[..., 0]])

    return side_by_side(sigma * power, power), side_by_side(slope, dpower)
