"""Derivatives of solutions, against closed forms and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf
from tests.problems import robertson, robertson_dae


def logistic(p):
    u0, rate, capacity, t0, t1, t = p
    f = lambda t, u, rate: rate * u * (1 - u / capacity)
    sol = jf.solve(jf.ODE(f, (t0, t1), u0, (rate,)))
    return sol.u_end + 2 * sol(t) + sol.derivative(t)


def logistic_exact(p):
    u0, rate, capacity, t0, t1, t = p
    u = lambda t: capacity / (1 + (capacity / u0 - 1) * jnp.exp(rate * (t0 - t)))
    return u(t1) + 2 * u(t) + jax.grad(u)(t)


P = np.array([0.2, 1.3, 2.0, 0.1, 3.0, 1.7])


@pytest.mark.slow
@pytest.mark.parametrize("derive", [jax.grad, jax.jacfwd])
def test_start_args_closure_span_and_time(derive):
    batch = P * np.array([[1], [1.2]])
    found = jax.jit(jax.vmap(derive(logistic)))(batch)
    assert_allclose(found, jax.vmap(jax.grad(logistic_exact))(batch), rtol=1e-7, atol=1e-7)


@pytest.mark.slow
def test_second_derivatives_through_a_scan():
    def chained(k, step):
        return jax.lax.scan(lambda u, _: (step(u, k), None), 1.0, length=2)[0]

    solved = lambda u, k: (
        jf.solve(jf.ODE(lambda t, u: -k * u**2, (0, 1), u), max_subdomains=64).u_end
    )
    assert_allclose(jax.grad(jax.grad(chained))(0.7, solved), 8 / 2.4**3, rtol=1e-7)


@pytest.mark.slow
def test_where_the_solution_is_at_rest():
    def end(p, power):
        problem = jf.ODE(lambda t, u: -u + p**power * jnp.sin(10 * t), (0, 15), 0)
        return jf.solve(problem, t_eval=[15.0], max_subdomains=512).u_eval[0]

    assert_allclose(jax.grad(end)(0.0, 1), -0.076310707, rtol=1e-7)
    assert_allclose(jax.hessian(end)(0.0, 2), 2 * -0.076310707, rtol=1e-7)


@pytest.mark.slow
def test_a_breakpoint_and_a_dose():
    def end(T, k, when):
        f = lambda t, y: jnp.where(t < T, -k * y, 0)
        dose = jf.Jump(when, lambda t, y: y + k - 1 + 0 * t)
        return jf.solve(jf.ODE(f, (0, 2), 1, breakpoints=T, jumps=dose)).u_end

    exact = lambda T, k, when: jnp.exp(-k * T) + (k - 1) * jnp.exp(-k * jnp.maximum(T - when, 0))
    gradient = jax.jit(jax.grad(end, (0, 1, 2)))
    for at in (1.0, 1.0, 0.5), (1.2, 1.7, 0.4):
        assert_allclose(gradient(*at), jax.grad(exact, (0, 1, 2))(*at), rtol=1e-7, atol=1e-10)


def test_event_times_and_resets():
    def outcome(p):
        height, g, keep = p
        bounce = jf.Event(lambda t, h, v: h, direction=-1, reset=lambda t, h, v: (h, -keep * v))
        apex = jf.Event(lambda t, h, v: v, direction=-1, terminal=True)
        fall = jf.SecondOrderODE(lambda t, h, v: -g, (0, 10), height, 0, events=[bounce, apex])
        sol = jf.solve(fall)
        return jnp.stack([sol.t_events[0][0], sol.du_events[0][0], sol.t_end, sol.u_end])

    def exact(p):
        height, g, keep = p
        t = jnp.sqrt(2 * height / g)
        return jnp.stack([t, -g * t, t * (1 + keep), height * keep**2])

    p = jnp.array([2.0, 9.8, 0.7])
    assert_allclose(jax.jacrev(outcome)(p), jax.jacrev(exact)(p), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(
    ("kind", "equation"), [(jf.ODE, robertson), (jf.ImplicitODE, robertson_dae)]
)
def test_stiff_problems_against_finite_differences(kind, equation):
    def loss(p, rtol):
        k = jnp.array([0.04, 1e4, 3e7]) * jnp.exp(p[:3])
        problem = kind(equation, (0, 1e4), [1 - p[3], 0, 0.05], (k,))
        return jnp.log(jf.solve(problem, t_eval=[0.1, 50, 1e4], rtol=rtol).u_eval).sum()

    p = np.array([0.1, -0.2, 0.3, 0.1])
    differences = [(loss(p + d, 1e-12) - loss(p - d, 1e-12)) / 2e-5 for d in 1e-5 * np.eye(4)]
    assert_allclose(jax.grad(loss)(p, 1e-8), differences, rtol=1e-6)


@pytest.mark.slow
def test_a_failure_gives_nan_and_spares_the_other_members():
    end = lambda u0: jf.solve(jf.ODE(lambda t, u: u**2, (0, 1), u0), max_subdomains=512).u_end
    assert_allclose(jax.vmap(jax.grad(end))(jnp.array([0.5, 2.0])), [4, np.nan], rtol=1e-7)


@pytest.mark.slow
def test_rejected_trials_leak_no_nan():
    end = lambda h: jf.solve(jf.ODE(lambda t, h: -jnp.sqrt(h), (0, 1.9), h)).u_end
    assert_allclose(jax.grad(end)(1.0), 0.05, rtol=1e-7)


def test_adam_refuses_to_be_differentiated():
    problem = jf.ODE(lambda t, u: -u, (0, 1), 1)
    with pytest.raises(TypeError, match="cannot be differentiated"):
        jax.grad(lambda u: jf.solve(problem.replace(u0=u), trainer=jf.Adam(5), subdomains=2).u_end)(
            1.0
        )


@pytest.mark.slow
def test_a_small_parameter_beside_others():
    def end(q):
        return jf.solve(jf.ODE(lambda t, u: q[1] * jnp.sin(10 * t) - q[0] * u, (0, 15), q[2])).u_end

    exact = (10 * np.exp(-1.5) + 0.1 * np.sin(150) - 10 * np.cos(150)) / 100.01
    starts = jnp.array([[0.1, 1e-10, 1], [0.1, 0, 1e9], [0.1, 1e-16, 0]])
    assert_allclose(jax.vmap(jax.grad(end))(starts)[:, 1], exact, rtol=1e-7)


@pytest.mark.slow
def test_a_start_at_which_the_equation_has_no_slope():
    def speed(k):
        f = lambda t, v: jnp.array([0, 1.0]) - k * jnp.linalg.norm(v) * v
        return jf.solve(jf.ODE(f, (0, 1), [0, 0])).u_end[1]

    exact = jax.grad(lambda k: jnp.tanh(k**0.5) / k**0.5)(0.3)
    assert_allclose(jax.vmap(jax.grad(speed))(jnp.array([0.3, np.nan])), [exact, np.nan], rtol=1e-7)


@pytest.mark.slow
def test_a_switch_of_the_equation_on_an_event():
    def outcome(p):
        level, before, after = p
        switch = jf.Event(lambda t, u: u - level, reset=lambda t, u: u)
        f = lambda t, u: jnp.where(u < level, before, after)
        sol = jf.solve(jf.ODE(f, (0, 2), 0, events=switch), max_events=4)
        return sol.u_end + 10 * sol.t_events[0][0]

    exact = lambda p: p[0] + p[2] * (2 - p[0] / p[1]) + 10 * p[0] / p[1]
    points = np.random.default_rng(0).uniform([0.2, 0.6, 0.1], [1, 3, 5], (20, 3))
    assert_allclose(
        jax.vmap(jax.grad(outcome))(points), jax.vmap(jax.grad(exact))(points), rtol=1e-6
    )


@pytest.mark.slow
def test_a_march_of_many_pages():
    def outcome(w, t1):
        swing = jf.SecondOrderODE(
            lambda t, x, v: -w * w * x, (0, t1), 1, 0, events=jf.Event(lambda t, x, v: x)
        )
        sol = jf.solve(swing, max_length=0.05)
        return sol.u_end + sol(30.0) + sol.t_events[0][9]

    exact = lambda w, t1: jnp.cos(w * t1) + jnp.cos(w * 30) + 9.5 * np.pi / w
    ends = jnp.array([40.0, 100.0, 300.0])  # the last one needs more than the 4,096 rows
    found, truth = (jax.vmap(jax.value_and_grad(f), (None, 0))(1.3, ends) for f in (outcome, exact))
    assert_allclose(found, np.array(truth) * [1, 1, np.nan], rtol=1e-7)
