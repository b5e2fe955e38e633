"""The estimate of the accumulated error, against the true one."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf
from tests.problems import forced, forced_exact


@pytest.mark.parametrize(
    "options",
    [
        {"rtol": 1e-3},
        {"rtol": 1e-9},
        pytest.param({"trainer": jf.Adam(50), "subdomains": 100}, marks=pytest.mark.slow),
    ],
)
def test_it_is_within_a_hundredth_of_the_largest_error(options):
    problem, t = jf.ODE(forced, (0, 15), -1), np.linspace(0, 15, 200)
    sol = jf.solve(problem, **options)
    error = sol(t) - forced_exact(t)
    assert_allclose(jf.estimate_error(problem, sol, t), error, atol=np.abs(error).max() / 100)


PULSE = jf.ODE(lambda t, u: jnp.exp(-(((t - 6.1) / 0.004) ** 2)) / 0.004 / np.pi**0.5, (0, 10), 1)


@pytest.mark.parametrize("options", [{"max_length": 0.004}, {"subdomains": 5000}])
@pytest.mark.slow
def test_it_sees_a_narrow_pulse_that_the_solution_was_made_to_see(options, tmp_path):
    jf.solve(PULSE, **options).save(tmp_path / "pulse.npz")
    sol = jf.load(tmp_path / "pulse.npz")
    assert_allclose(sol.u_end, 2, rtol=1e-9)
    assert_allclose(jf.estimate_error(PULSE, sol, 10), sol.u_end - 2, atol=1e-11)


@pytest.mark.parametrize("more", [[], [1e-12]], ids=["fine", "one tiny gap"])
@pytest.mark.parametrize("t_eval", [None, [10.0]])
@pytest.mark.slow
def test_it_sees_a_pulse_that_only_some_edges_resolve(t_eval, more):
    edges = [0, *more, *np.linspace(6.06, 6.14, 41), 10]
    problem = PULSE.replace(t_span=(0, 1000))
    sol = jf.solve(problem, subdomains=[*edges, 1000], t_eval=t_eval)
    assert_allclose(sol.u_end, 2, rtol=1e-9)
    assert_allclose(jf.estimate_error(problem, sol, [10.0]), sol.u_end - 2, atol=1e-11)
