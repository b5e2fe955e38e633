"""Rich states and arguments, and second-order problems."""

from types import SimpleNamespace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import jaxforms as jf


class Pair(NamedTuple):
    matrix: object
    rest: object


@pytest.mark.slow
def test_a_pytree_of_real_and_complex_arrays():
    A = np.array([[0, 1], [-2, -0.1]])
    f = lambda t, u: Pair(A @ u.matrix, {"z": 1j * u.rest["z"], "x": -u.rest["x"]})
    problem = jf.ODE(f, (0, 1), Pair([[1, 0], [0, 1]], {"z": 1, "x": (1, 2, 3)}))
    atol = Pair(1e-12, {"z": 1e-12, "x": [1e-12] * 3})
    u = jf.solve(problem, atol=atol)(np.ones((4, 5)))
    assert (u.matrix.shape, u.rest["z"].shape) == ((4, 5, 2, 2), (4, 5))
    assert_allclose(u.matrix[0, 0], expm(A))
    assert_allclose(u.rest["z"], np.exp(1j))
    assert_allclose(u.rest["x"][0, 0], np.array([1, 2, 3]) / np.e)
    assert u.rest["x"].dtype == float


def test_second_order():
    problem = jf.SecondOrderODE(lambda t, u, du, w: -(w**2) * u, (0, 5), [1, 0], [0, 2], 2)
    sol, t = jf.solve(problem), np.linspace(0, 5, 7)
    assert_allclose(sol(t).T, [np.cos(2 * t), np.sin(2 * t)], atol=1e-8)
    assert_allclose(sol.derivative(t).T, [-2 * np.sin(2 * t), 2 * np.cos(2 * t)], atol=1e-8)
    assert_allclose([sol.u_end, sol.du_end], [sol(5), sol.derivative(5)])


@pytest.mark.slow
def test_args_may_hold_functions_text_and_indices():
    def f(t, u, law, options, k):
        return law(u) * jnp.array([1.0, 2.0])[k] * {"decay": -1}[options["mode"]]

    sol = jf.solve(jf.ODE(f, (0, 1), 1, (jnp.abs, {"mode": "decay"}, 1)))
    assert_allclose(sol.u_end, np.exp(-2))


def test_problems_are_immutable_and_keep_their_own_copy():
    u0 = np.ones(2)
    problem = jf.ODE(lambda t, u: -u, (0, 1), u0)
    u0[:] = 5
    assert problem.u0.tolist() == [1, 1]
    with pytest.raises(AttributeError, match="replace"):
        problem.u0 = u0


@pytest.mark.slow
def test_an_object_in_args_that_was_changed_in_place():
    rates = SimpleNamespace(k=np.ones(2))
    problem = jf.ODE(lambda t, u, p: -p.k * u, (0, 1), [1, 1], (rates,))
    rates.k = np.array([2.0, 3.0])
    assert_allclose(jf.solve(problem.replace(args=(rates,))).u_end, np.exp([-2, -3]))
