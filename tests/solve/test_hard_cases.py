"""Small problems of kinds that have broken other solvers."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf
from tests.problems import robertson_dae


@pytest.mark.slow
def test_logistic_growth():
    assert_allclose(jf.solve(jf.ODE(lambda t, u: u * (1 - u), (0, 10), 0.01)).u_end, 0.9955255179)


def predators(t, y, a, b, c, d):
    return [a * y[0] - b * y[0] * y[1], c * y[0] * y[1] - d * y[1]]


@pytest.mark.slow
def test_populations_need_no_scaling():
    sol = jf.solve(jf.ODE(predators, (0, 10), (100, 15), (2, 0.04, 0.02, 1.06)))
    assert_allclose(sol.u_end, [100.3279276, 15.0331401], rtol=1e-8)


def test_integers_and_lists():
    sol = jf.solve(jf.ODE(predators, (0, 10), [1, 1], (1.5, 1, 1, 3)))
    assert_allclose(sol.u_end, [1.026344768, 0.909691078], rtol=1e-8)


@pytest.mark.slow
def test_five_thousand_periods():
    f = lambda t, u: [u[1] ** 2 - u[0] ** 2 - 256, -2 * u[0] * u[1]]
    sol = jf.solve(jf.ODE(f, (0, 1000), (0, 17.6)))
    assert_allclose(sol.u_end, [-0.43482280, 17.53679391], atol=1e-6)
    assert len(sol.edges) == sol.stats["subdomains"] + 1 > 5000


@pytest.mark.parametrize("less", [jnp.less, jnp.less_equal])
@pytest.mark.slow
def test_a_short_pulse_between_breakpoints(less):
    f = lambda t, y: -y + jnp.where(less(1, t) & less(t, 1.05), 20, 0)
    for breakpoints in (1, 1.05), (1.05, 1), (2, 1, 0, 1.05, 1, 7):
        sol = jf.solve(jf.ODE(f, (0, 2), 1, breakpoints=breakpoints))
        assert_allclose(sol.u_end, 0.5125669289, rtol=1e-9)
        assert sol.stats["subdomains"] < 15
        assert (np.diff(sol.edges) > 0).all()


def test_blow_up_is_named_and_keeps_the_earlier_part():
    problem = jf.ODE(lambda t, x: 2 * x**2 - x, (0, 10), 0.51)
    with pytest.raises(jf.SolveError, match="Blow-up") as caught:
        jf.solve(problem)
    sol = caught.value.solution
    assert sol.status == jf.Status.BLOW_UP
    assert_allclose(sol.t_end, math.log(51), rtol=1e-7)
    assert_allclose(sol([1, 5]), [1 / (2 - math.e * 2 / 51), np.nan])
    assert np.isnan(sol.u_end)
    grid = jf.sweep(problem, {"u0": [0.51, 0.49]})
    assert grid.success.tolist() == [False, True]
    assert_allclose(grid.u_end, [np.nan, 0.00110982936])


@pytest.mark.slow
def test_a_draining_tank():
    problem = jf.ODE(lambda t, h: -jnp.sqrt(h), (0, 1.9), 1)
    assert_allclose(jf.solve(problem).u_end, 0.0025)
    # It is empty at t = 2, where the root of anything less is NaN.
    sol = jf.solve(problem.replace(t_span=(0, 3)), throw=False)
    assert sol.status == jf.Status.NON_FINITE
    assert_allclose([sol.t_end, sol(1.5), sol(2.5)], [2, 0.0625, np.nan], rtol=1e-6)


@pytest.mark.slow
def test_an_equation_that_turns_nan():
    problem = jf.ODE(lambda t, y: jnp.where(t < 0.5, 1, jnp.nan), (0, 1), 0)
    sol = jf.solve(problem, throw=False)
    assert "not finite" in sol.message
    assert_allclose([sol.t_end, sol(0.4)], [0.5, 0.4])
    with pytest.raises(ValueError, match="not finite"):
        jf.solve(problem.replace(t_span=(0.6, 1)))
    with pytest.raises(ValueError, match="u0 must be finite"):
        problem.replace(u0=np.nan)


def linear(t, y, k):
    return k * y


@pytest.mark.slow
def test_an_empty_span():
    sol = jf.solve(jf.ODE(linear, (0, 0), 1, 1))
    assert sol.success
    assert_allclose([sol([0, 0]), sol.derivative([0, 0])], np.ones((2, 2)))


@pytest.mark.slow
def test_backwards():
    problem = jf.ODE(linear, (1, 0), 1, -2)
    sol, t = jf.solve(problem), np.array([0.3, 1, 0, 0.8])
    assert_allclose([sol(0), sol.derivative(0)], [7.389056099, -14.778112198])
    assert_allclose(jf.solve(problem, t_eval=t).u_eval, np.exp(2 - 2 * t))
    sol = jf.solve(problem.replace(events=jf.Event(lambda t, y, k: t - 0.25)))
    assert_allclose([sol.t_events[0], sol.u_events[0]], [[0.25], [np.exp(1.5)]])


@pytest.mark.slow
def test_the_equation_is_not_used_outside_the_span():
    f = lambda t, y: jnp.where((t >= 0) & (t <= 1e-4), 2 * y, jnp.nan)
    sol = jf.solve(jf.ODE(f, (0, 1e-4), 1))
    assert_allclose(sol.u_end, 1.00020002)
    assert sol.stats["rejected"] == 0


@pytest.mark.slow
def test_a_real_start_of_a_complex_solution():
    assert_allclose(jf.solve(jf.ODE(lambda t, y: 1j * y, (0, 1), 1.0)).u_end, np.exp(1j))


@pytest.mark.slow
def test_an_inconsistent_start_is_corrected_and_reported():
    g = lambda t, u, du: [du[0] - u[0] - u[1], u[0] + u[1] - jnp.sin(t)]
    problem = jf.ImplicitODE(g, (0, 10), [1, 2])
    sol = jf.solve(problem)
    assert_allclose([sol(0), sol.u_end], [[1, -1], [2.839071529, -3.383092640]])
    assert "corrected to u0 = [ 1. -1.]" in sol.message
    assert "corrected" not in jf.solve(problem.replace(u0=[1, -1])).message


@pytest.mark.slow
def test_a_start_that_cannot_be_made_consistent():
    problem = jf.ImplicitODE(lambda t, u, du: [du[0] - u[1], u[1] ** 2 + 1], (0, 1), [1, 2])
    assert jf.solve(problem, throw=False).status == jf.Status.INCONSISTENT_START


@pytest.mark.slow
def test_robertson_as_a_dae():
    sol = jf.solve(jf.ImplicitODE(robertson_dae, (0, 1e5), [1, 0, 0]))
    assert_allclose(sol.u_end, [0.01786592114, 7.27475147e-8, 0.9821340061], rtol=1e-8)


RATE = 1.0


def reads_a_global(t, y):
    return RATE * y


@pytest.mark.slow
def test_a_changed_global_is_seen_by_a_new_problem(monkeypatch):
    old = jf.ODE(reads_a_global, (0, 1), 1)
    assert_allclose(jf.solve(old).u_end, math.e)
    monkeypatch.setitem(globals(), "RATE", 2.0)
    assert_allclose(jf.solve(jf.ODE(reads_a_global, (0, 1), 1)).u_end, math.e**2)
    assert_allclose(jf.solve(old).u_end, math.e)


@pytest.mark.slow
def test_a_dip_to_nothing_and_back():
    assert_allclose(jf.solve(jf.ODE(lambda t, u: (t - 10) * u, (0, 20), 1)).u_end, 1, rtol=1e-8)


@pytest.mark.slow
def test_a_spent_budget():
    sol = jf.solve(jf.ODE(linear, (0, 100), 1, -1), max_subdomains=5, throw=False)
    assert sol.status == jf.Status.MAX_SUBDOMAINS
    assert "max_subdomains" in sol.message
    assert_allclose(sol([sol.t_end, 100]), [np.exp(-sol.t_end), np.nan])
    with pytest.raises(ValueError, match="outside the span"):
        sol(101)


def test_a_jump_of_the_equation_without_a_breakpoint():
    sol = jf.solve(jf.ODE(lambda t, y: jnp.where(t < 1 / 3, 0.0, 1.0), (0, 1), 0))
    assert_allclose(sol.u_end, 2 / 3, rtol=1e-8)


@pytest.mark.slow
def test_a_pole_is_not_stepped_over():
    sol = jf.solve(jf.ODE(lambda t, y: 1 / (t - 1) ** 2, (0, 2), 1), throw=False)
    assert not sol.success
    assert_allclose(sol.t_end, 1, rtol=1e-6)


@pytest.mark.slow
def test_a_component_that_sinks_into_rounding():
    sol = jf.solve(jf.ODE(lambda t, y: [y[1], 1 - y[0] - y[1]], (0, 1e9), [3, 0]))
    assert_allclose(sol.u_end, [1, 0], atol=1e-12)
    assert sol.stats["subdomains"] < 500
