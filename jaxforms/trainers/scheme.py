"""The constants of collocation with frozen hidden weights."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from jaxforms.form import Ansatz, Form
from jaxforms.network import Weights

SIGMOID_SLOPE = 1.5
PREDICTOR_TERMS = 4


class Scheme(NamedTuple):
    """All matrices act from the right on slopes K of shape (states, points)."""

    ansatz: Ansatz
    nodes: np.ndarray  # the Radau points in (0, 1]
    to_values: np.ndarray  # u = u0 + h K to_values, that is A transposed
    to_legendre: np.ndarray  # the coefficients that Ansatz stores
    from_legendre: np.ndarray
    to_powers: np.ndarray  # the slopes' trend, in powers of s - 1
    probes: np.ndarray  # fractions between the nodes; a multiple of len(eigenvalues)
    to_probe_values: np.ndarray
    to_probe_slopes: np.ndarray
    start_at_probes: np.ndarray  # the form that is 1 at s = 0 and vanishes at the nodes
    eigenvalues: np.ndarray  # of A, one of each conjugate pair
    to_modes: np.ndarray  # real parts, then imaginary parts
    from_modes: np.ndarray


@cache
def collocation_scheme(form: Form, points: int, dtype: np.dtype) -> Scheme:
    nodes = (np.sort(legendre.legroots([0] * (points - 1) + [-1, 1]).real) + 1) / 2
    nodes[-1] = 1
    vandermonde = legendre.legvander(2 * nodes - 1, points - 1)
    basis = _basis(form, nodes, vandermonde)
    to_legendre = np.linalg.inv(vandermonde).T

    def sample(s: np.ndarray) -> list[np.ndarray]:
        weights = np.concatenate([basis.rho.reshape(-1, points), basis.gamma])
        return [to_legendre @ (features @ weights).T for features in _features(basis, s)]

    to_values = sample(nodes)[0]
    eigenvalues, vectors = np.linalg.eig(to_values.T)
    kept = eigenvalues.imag >= 0
    inward = np.linalg.inv(vectors)[kept].T
    outward = (vectors * np.where(eigenvalues.imag > 0, 2, 1))[:, kept].T
    probes = _probes(nodes, int(kept.sum()))
    to_probe_values, to_probe_slopes = sample(probes)
    arrays = {
        "nodes": nodes,
        "to_values": to_values,
        "to_legendre": to_legendre,
        "from_legendre": vandermonde.T,
        "to_powers": to_legendre @ _trend(points),
        "probes": probes,
        "to_probe_values": to_probe_values,
        "to_probe_slopes": to_probe_slopes,
        "start_at_probes": 1 - np.linalg.solve(to_values.T, np.ones(points)) @ to_probe_values,
        "to_modes": np.hstack([inward.real, inward.imag]),
        "from_modes": np.vstack([outward.real, -outward.imag]),
    }
    return Scheme(
        ansatz=Ansatz(form, basis),
        eigenvalues=eigenvalues[kept].astype(np.result_type(dtype, 1j)),
        **{name: array.astype(dtype) for name, array in arrays.items()},
    )


def _basis(form: Form, nodes: np.ndarray, vandermonde: np.ndarray) -> Weights:
    """For each Legendre polynomial, the least output weights whose slope matches it at the nodes.

    The biases are not penalised, so polynomials up to the order are exact. Large weights then
    belong to the high coefficients alone, which are small; a single map from slopes to weights
    would lose five digits.
    """
    m, H, points = form.order, form.hidden, len(nodes)
    centres = (np.arange(H) * m + np.arange(m)[:, None] + 0.5) / max(m * H, 1)
    nu = np.full((m, H), SIGMOID_SLOPE)
    hidden = Weights(nu, -nu * centres, None, None)
    slopes = np.linalg.solve(vandermonde, _features(hidden, nodes)[1])
    by_rho, by_gamma, target = slopes[:, : m * H], slopes[:, m * H :], np.eye(points)
    free = min(m, points) if form.output_bias else 0
    rho = np.linalg.lstsq(by_rho[free:], target[free:], rcond=1e-15)[0]
    gamma = np.zeros((m, points))
    gamma[:free] = np.linalg.solve(by_gamma[:free, :free], target[:free] - by_rho[:free] @ rho)
    mismatch = np.abs(by_rho @ rho + by_gamma @ gamma - target).max()
    if mismatch > 1e-6:
        raise ValueError(
            f"the output weights of order {m} with {H} neurons are too nearly dependent to match "
            f"{points} points: raise the order towards the points, or use fewer points"
        )
    return hidden._replace(rho=rho.reshape(m, H, points), gamma=gamma)


def _features(hidden: Weights, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each rho, then each gamma, multiplies in the form and in its slope."""
    s, k = s[:, None, None], np.arange(1, len(hidden.nu) + 1)[:, None]
    sigma = 1 / (1 + np.exp(-(hidden.nu * s + hidden.eta)))
    power, dpower = s**k, k * s ** (k - 1)
    slope = hidden.nu * sigma * (1 - sigma) * power + sigma * dpower

    def side_by_side(of_rho: np.ndarray, of_gamma: np.ndarray) -> np.ndarray:
        return np.hstack([of_rho.reshape(len(s), -1), of_gamma[..., 0]])

    return side_by_side(sigma * power, power), side_by_side(slope, dpower)


def _probes(nodes: np.ndarray, lanes: int) -> np.ndarray:
    """The very start, where a jump of f would otherwise hide, and middles of gaps."""
    count = lanes * -(-4 // lanes)
    middles = (nodes + np.append(0, nodes[:-1])) / 2
    spread = np.linspace(len(nodes) - 1, 0, count).round().astype(int)[:-1]
    return np.append(1e-9, middles[spread])


def _trend(points: int) -> np.ndarray:
    """The low Legendre terms in powers of s - 1, with the exact value at s = 1."""
    trend = np.zeros((points, PREDICTOR_TERMS))
    for j in range(min(points, PREDICTOR_TERMS)):
        polynomial = legendre.Legendre.basis(j, domain=[-1, 0]).convert(
            kind=np.polynomial.Polynomial
        )
        trend[j, : j + 1] = polynomial.coef
    trend[:, 0] = 1
    return trend
