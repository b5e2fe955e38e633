"""The constants of collocation with frozen hidden weights."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float
from numpy.polynomial import Polynomial, legendre

from jaxforms._trainers.newton.basis import basis_forms, basis_series, least_norm_basis
from jaxforms.forms import Form
from jaxforms.forms._ansatz import Ansatz

PREDICTOR_TERMS = 4  # more of them extrapolate worse
_LEAST_CHECKS = 4
_JUST_AFTER_START = 1e-9  # of the subdomain

PointMap = Float[np.ndarray, "points points"]


class Scheme(NamedTuple):
    """All matrices act from the right on slopes K of shape (states, points)."""

    ansatz: Ansatz
    nodes: Float[np.ndarray, "points"]  # the Radau points in (0, 1]
    to_values: PointMap  # U = u0 + h K to_values, so it is A transposed
    to_legendre: PointMap  # the coefficients that a solution stores as its data
    from_legendre: PointMap
    to_powers: Float[np.ndarray, "points terms"]  # the slopes' trend, in powers of s - 1
    checks: Float[np.ndarray, "checks"]  # fractions at which the error is measured
    to_check_values: Float[np.ndarray, "points checks"]
    to_check_slopes: Float[np.ndarray, "points checks"]
    start_at_checks: Float[np.ndarray, "checks"]  # the form that is 1 at s = 0 and 0 at the nodes
    shifts: Complex[np.ndarray, "shifts"]  # the eigenvalues of A, one of each conjugate pair
    to_modes: Float[np.ndarray, "points 2*shifts"]  # real parts, then imaginary parts
    from_modes: Float[np.ndarray, "2*shifts points"]

    @property
    def mean_shift(self) -> float:
        """A residual r between the points goes with an error of about this times h r."""
        return float(abs(self.shifts).mean())


@cache
def collocation_scheme(form: Form, points: int, dtype: np.dtype) -> Scheme:
    nodes = _radau_points(points)
    vandermonde = legendre.legvander(2 * nodes - 1, points - 1)
    basis = least_norm_basis(form, nodes, vandermonde)
    to_legendre = np.linalg.inv(vandermonde).T
    to_values, _ = (to_legendre @ x.T for x in basis_forms(basis, nodes))
    shifts, to_modes, from_modes = _diagonalise(to_values.T)
    checks = _check_points(nodes, len(shifts))
    to_check_values, to_check_slopes = (to_legendre @ x.T for x in basis_forms(basis, checks))
    start_at_checks = 1 - np.linalg.solve(to_values.T, np.ones(points)) @ to_check_values
    return Scheme(
        ansatz=Ansatz(form, basis, basis_series(basis)),
        nodes=nodes.astype(dtype),
        to_values=to_values.astype(dtype),
        to_legendre=to_legendre.astype(dtype),
        from_legendre=vandermonde.T.astype(dtype),
        to_powers=(to_legendre @ _legendre_to_powers(points)).astype(dtype),
        checks=checks.astype(dtype),
        to_check_values=to_check_values.astype(dtype),
        to_check_slopes=to_check_slopes.astype(dtype),
        start_at_checks=start_at_checks.astype(dtype),
        shifts=shifts.astype(np.result_type(dtype, 1j)),
        to_modes=to_modes.astype(dtype),
        from_modes=from_modes.astype(dtype),
    )


def _radau_points(points: int) -> np.ndarray:
    """The roots of P_p - P_(p-1), moved to (0, 1]."""
    nodes = (np.sort(legendre.legroots([0] * (points - 1) + [-1, 1]).real) + 1) / 2
    nodes[-1] = 1
    return nodes


def _diagonalise(A: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shifts, and the real matrices into and out of the eigenvectors' coordinates.

    The two modes of a conjugate pair add up to twice the real part of one, so only one is kept.
    """
    eigenvalues, vectors = np.linalg.eig(A)
    kept = eigenvalues.imag >= 0
    inward = np.linalg.inv(vectors)[kept].T
    outward = (vectors * np.where(eigenvalues.imag > 0, 2, 1))[:, kept].T
    to_modes = np.hstack([inward.real, inward.imag])
    return eigenvalues[kept], to_modes, np.vstack([outward.real, -outward.imag])


def _check_points(nodes: np.ndarray, shifts: int) -> np.ndarray:
    """The very start, where a jump of f would otherwise hide, and the middles of some gaps.

    Their number is a multiple of the shifts, since each is solved for with a shift of its own.
    """
    count = shifts * -(-_LEAST_CHECKS // shifts)
    middles = (nodes + np.append(0, nodes[:-1])) / 2
    spread = np.linspace(len(nodes) - 1, 0, count).round().astype(int)[:-1]
    return np.append(_JUST_AFTER_START, middles[spread])


def _legendre_to_powers(points: int) -> np.ndarray:
    """The low Legendre terms in powers of s - 1. All terms count in the value at s = 1."""
    powers = np.zeros((points, PREDICTOR_TERMS))
    for j in range(min(points, PREDICTOR_TERMS)):
        term = legendre.Legendre.basis(j, domain=[-1, 0])
        powers[j, : j + 1] = term.convert(kind=Polynomial).coef
    powers[:, 0] = 1
    return powers
