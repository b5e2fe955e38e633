"""The default solver against published values and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import jaxforms as jf
from tests.problems import CASES, STIFF, forced, forced_exact, pendulum, robertson

FORCED = jf.ODE(forced, (0, 15), -1)


def tolerances(value, truth, rtol, atol):
    return np.max(np.abs(value - np.asarray(truth)) / (atol + rtol * np.abs(truth)))


QUICK = "detest_d5", "hires", "robertson", "van_der_pol", "robertson_dae", "weissinger"
PUBLISHED = [
    pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
    for name, case in CASES.items()
    if case.u_end is not None
]


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_end_values(name):
    case = CASES[name]
    for rtol in 1e-3, 1e-6, 1e-9:
        atol = rtol * case.atol_scale
        sol = jf.solve(case.problem(), rtol=rtol, atol=atol)
        assert tolerances(sol.u_end, case.u_end, rtol, atol) < (100 if name == "arenstorf" else 10)
    assert tolerances(jf.solve(case.problem()).u_end, case.u_end, 1e-5, 1e-5 * case.atol_scale) < 1
    # At the tightest tolerance, rounding and the digits of the published values set the limit.
    tightest = jf.solve(case.problem(), rtol=1e-13)
    most = 10 if name == "robertson_dae" else 1  # Its atol is 5 ulp of the sum that it conserves.
    assert tolerances(tightest.u_end, case.u_end, 1e-9, 1e-9 * case.atol_scale) < most


def test_forty_stiff_states_against_scipy():
    case = STIFF["brusselator"]
    problem, t = case.problem(), np.linspace(0, 10, 21)
    f = jax.jit(case.equation)
    truth = solve_ivp(f, (0, 10), case.u0, "DOP853", t, rtol=1e-13, atol=1e-13).y.T
    for rtol in 1e-3, 1e-9:
        assert tolerances(jf.solve(problem, rtol=rtol, atol=rtol)(t), truth, rtol, rtol) < 10


@pytest.mark.parametrize("rtol", [1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12])
def test_the_tolerance_holds_between_the_points(rtol):
    t = np.random.default_rng(0).uniform(0, 15, 2000)
    sol = jf.solve(FORCED, rtol=rtol, atol=rtol)
    assert tolerances(sol(t), forced_exact(t), rtol, rtol) < 10
    assert_allclose(sol.derivative(t), forced(t, forced_exact(t)), atol=500 * rtol)


@pytest.mark.slow
def test_the_tolerance_holds_for_algebraic_variables():
    g = lambda t, y, dy: [dy[0] + y[0], y[1] - jnp.sin(20 * t) * y[0]]
    t = np.linspace(0, 3, 1001)
    truth = np.stack([np.exp(-t), np.exp(-t) * np.sin(20 * t)], 1)
    for rtol in 1e-4, 1e-10:
        sol = jf.solve(jf.ImplicitODE(g, (0, 3), [1, 0]), rtol=rtol, atol=rtol)
        assert tolerances(sol(t), truth, rtol, rtol) < 10


@pytest.mark.parametrize("index", [2, 3])
@pytest.mark.slow
def test_a_higher_index_is_named(index):
    problem = jf.ImplicitODE(lambda *at: pendulum(*at, index), (0, 1), [1, 0, 0, 0, 0])
    with pytest.raises(jf.SolveError, match=f"index {index}"):
        jf.solve(problem)


def scaled_robertson(t, y, time, unit):
    return jnp.array(robertson(t, y / unit)) * unit / time


@pytest.mark.slow
@given(st.integers(-15, 15), st.tuples(*[st.integers(-15, 15)] * 3), st.sampled_from([0, 1e9]))
def test_units_do_not_matter(time, unit, origin):
    def solve(time, unit, origin):
        span = origin * time, (origin + 1e5) * time
        return jf.solve(jf.ODE(scaled_robertson, span, [unit[0], 0, 0], (time, unit)))

    plain, unit = solve(1.0, np.ones(3), 0), 10.0 ** np.array(unit)
    scaled = solve(10.0**time, unit, origin)
    assert_allclose(scaled.u_end / unit, plain.u_end, rtol=1e-8)
    assert scaled.stats["subdomains"] < 1.25 * plain.stats["subdomains"]


@given(st.integers(0, 2**32), st.floats(0, 5))
def test_random_linear_systems(seed, stiffness):
    generator = np.random.default_rng(seed)
    rotation = np.linalg.qr(generator.normal(size=(4, 4)))[0]
    skew = generator.normal(size=(4, 4))
    A = rotation @ np.diag(-np.logspace(-1, stiffness, 4)) @ rotation.T + skew - skew.T
    u0, t = generator.normal(size=4), generator.uniform(0, 2, 5)
    sol = jf.solve(jf.ODE(lambda t, u, A: A @ u, (0, 2), u0, (A,)), atol=1e-8)
    assert tolerances(sol(t), [expm(A * time) @ u0 for time in t], 1e-8, 1e-8) < 10


@pytest.mark.slow
def test_a_large_non_stiff_system_forms_no_jacobian():
    rates = np.linspace(0.1, 2, 3000)
    problem = jf.ODE(lambda t, u, k, c: c - k * u, (0, 2), np.ones(3000), (rates, 0))
    stiff = jf.solve(problem.replace(args=(1e8 * rates, 1e8)), throw=False)
    assert stiff.status == jf.Status.TOO_STIFF
    assert stiff.stats["subdomains"] < 200
    sol = jf.solve(problem)
    assert_allclose(sol.u_end, np.exp(-2 * rates), rtol=1e-8)
    assert sol.stats["jacobians"] == 0


@pytest.mark.slow
def test_max_length_and_output_times():
    assert np.diff(jf.solve(FORCED, max_length=0.01).edges).max() <= 0.01 * (1 + 1e-12)
    t = np.random.default_rng(1).permutation(np.linspace(0, 15, 12)).reshape(3, 4)
    # So many subdomains take several chunks.
    sol = jf.solve(FORCED, t_eval=t, max_length=1e-4)
    assert_allclose(sol.u_eval, forced_exact(t), atol=1e-9)
    assert sol._record.rows is None
    with pytest.raises(ValueError, match="u_eval"):
        sol(1.0)


@pytest.mark.slow
def test_terms_that_cancel_only_up_to_rounding():
    def f(t, y):
        a, b, c = y
        return [1e4 * b * c - 0.04 * a, a / 25 - c * 1e4 * b - 3e7 * b * b, b**2 * 3e7]

    sol = jf.solve(CASES["robertson"]._replace(equation=f).problem())
    assert_allclose(sol.u_end, CASES["robertson"].u_end, rtol=1e-6)
    assert sol.stats["subdomains"] < 1000
