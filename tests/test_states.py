"""Rich states, second-order problems and invariants."""

from types import SimpleNamespace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import jaxforms as jf
from experiments.problems import NON_STIFF, rigid_body_invariants


class Pair(NamedTuple):
    matrix: object
    rest: object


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


@pytest.mark.parametrize("rtol", [1e-3, 1e-8])
def test_the_rigid_body_keeps_its_invariants(rtol):
    problem = NON_STIFF["rigid_body"].problem()
    sol = jf.solve(problem.replace(t_span=(0, 1e4), invariants=rigid_body_invariants), rtol=rtol)
    values = np.array(rigid_body_invariants(np.asarray(sol(sol.edges)).T))
    assert np.abs(values / values[:, :1] - 1).max() < 1e-11


def test_invariants_take_new_values_after_a_jump():
    kick = jf.Jump(50, lambda t, u, du: (2 * u, 2 * du))
    energy = lambda u, du: u**2 + du**2
    problem = jf.SecondOrderODE(lambda t, u, du: -u, (0, 100), 1, 0, invariants=energy, jumps=kick)
    sol = jf.solve(problem, rtol=1e-3)
    assert_allclose(energy(sol.u_end, sol.du_end), 4, rtol=1e-12)


def test_a_false_invariant_fails():
    with pytest.raises(jf.SolveError, match="not conserved"):
        jf.solve(jf.ODE(lambda t, u: -u, (0, 1), [1, 2], invariants=lambda u: u.sum()))
    energy = lambda x, v: x**2 + v**2
    damped = jf.SecondOrderODE(lambda t, x, v: -x - 1e-3 * v, (0, 1000), 1, 0, invariants=energy)
    assert jf.solve(damped, rtol=1e-3, throw=False).status == jf.Status.FALSE_INVARIANT


def test_an_object_in_args_that_was_changed_in_place():
    rates = SimpleNamespace(k=np.ones(2))
    problem = jf.ODE(lambda t, u, p: -p.k * u, (0, 1), [1, 1], (rates,))
    rates.k = np.array([2.0, 3.0])
    assert_allclose(jf.solve(problem.replace(args=(rates,))).u_end, np.exp([-2, -3]))
