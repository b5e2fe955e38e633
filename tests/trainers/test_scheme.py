"""Order and stability of the default trainer, and its kinship with Radau IIA."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf
from jaxforms._trainers.newton.scheme import collocation_scheme


def stability_function(form, points, z):
    A = collocation_scheme(form, points, np.dtype(float)).to_values.T
    return np.array([np.linalg.solve(np.eye(points) - x * A, np.ones(points))[-1] for x in z])


@pytest.mark.parametrize("points", [4, 6, 8, 10, 12])
def test_stable_on_the_imaginary_axis_and_damping_at_infinity(points):
    form = jf.Form(order=points - 1, hidden=5)
    assert abs(stability_function(form, points, 1j * np.logspace(-2, 4, 600))).max() < 1 + 1e-6
    assert abs(stability_function(form, points, [-1e12])) < 1e-10


@pytest.mark.slow
def test_one_subdomain_damps_a_stiff_mode():
    sol = jf.solve(jf.ODE(lambda t, u: -1e12 * u, (0, 1), 1), subdomains=1)
    assert abs(sol.u_end) < 1e-10


def test_without_sigmoids_it_is_radau_iia():
    problem = jf.ODE(lambda t, u, z: z * u, (0, 1), 1, (1j,))
    for z in -3 + 0j, 2j, 1 + 1j:
        sol = jf.solve(problem.replace(args=z), form=jf.Form(order=3, hidden=0), subdomains=1)
        radau = (1 + 2 * z / 5 + z**2 / 20) / (1 - 3 * z / 5 + 3 * z**2 / 20 - z**3 / 60)
        assert_allclose(sol.u_end, radau, rtol=1e-12)


@pytest.mark.slow
def test_observed_order():
    problem, t = jf.ODE(lambda t, u: jnp.cos(t) * u, (0, 8), 1), np.linspace(0, 8, 2001)
    errors = [
        np.abs(jf.solve(problem, subdomains=count)(t) - np.exp(np.sin(t))).max()
        for count in (12, 24)
    ]
    assert 7.5 < np.log2(errors[0] / errors[1]) < 9.5


def test_the_solution_is_the_form_of_its_weights():
    sol = jf.solve(jf.ODE(lambda t, u: jnp.cos(t) * u, (0, 8), 1), rtol=1e-4)
    (t0, t1), s = sol.edges[2:4], 0.37
    nu, eta, rho, gamma = (w[2, 0] for w in sol.weights)
    networks = (rho / (1 + np.exp(-(nu * s + eta)))).sum(1) + gamma
    by_hand = sol(t0) + (t1 - t0) * networks @ s ** np.arange(1, 8)
    assert_allclose(sol(t0 + s * (t1 - t0)), by_hand, rtol=1e-11)
    assert np.abs(rho).max() > 0
