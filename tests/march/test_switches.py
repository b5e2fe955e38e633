"""Switches and pulses in time, which nobody declares, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax
from numpy.testing import assert_allclose

import jaxforms as jf

slow = pytest.mark.slow


def infused(t, starts, ends, k):
    """u(t) for u' = -k u from 0, with an inflow of 1 from each start to its end."""
    starts, ends = jnp.minimum(starts, t), jnp.minimum(ends, t)
    return jnp.sum(jnp.exp(k * (ends - t)) - jnp.exp(k * (starts - t))) / k


@slow
def test_a_daily_infusion():
    problem = jf.ODE(lambda t, u: jnp.where(t % 24 < 1, 1, 0) - 0.05 * u, (0, 240), 0)
    sol, days = jf.solve(problem), np.arange(0.0, 240, 24)
    assert_allclose(sol.u_end, infused(240, days, days + 1, 0.05), rtol=1e-9)
    assert sol.stats["rejected"] == 0
    back = jf.solve(problem.replace(t_span=(240, 200.5), u0=sol.u_end))
    assert_allclose(back.u_end, infused(200.5, days, days + 1, 0.05), rtol=1e-9)


def doses(t, u, starts, ends):
    return jnp.sum((t >= starts) & (t < ends)) - 0.1 * u


@given(st.integers(0, 2**32))
def test_random_schedules(seed):
    generator = np.random.default_rng(seed)
    starts = generator.uniform(0, 72, 6).round(generator.choice([-1, 9]))  # often with ties
    ends = starts + 10 ** generator.uniform(-5, 1.5, 6)
    sol, t = jf.solve(jf.ODE(doses, (0, 72), 0, (starts, ends))), generator.uniform(0, 72, 5)
    assert_allclose(sol(t), [infused(x, starts, ends, 0.1) for x in t], rtol=1e-7, atol=1e-14)


@slow
def test_one_rainy_day_in_a_year():
    rain = np.zeros(366)
    rain[200] = 50
    f = lambda t, u: jnp.interp(t, np.arange(366.0), rain) - 0.01 * u
    assert_allclose(jf.solve(jf.ODE(f, (0, 365), 10)).u_end, 9.86248674, rtol=1e-8)


@jax.custom_jvp
def gate(t, u, a, w):
    return jnp.where((t > a) & (t < a + w), 1.0, 0 * u)


gate.defjvp(lambda primals, _: (gate(*primals), 0 * primals[1]))


def edges(a, w):
    return jnp.stack([a, a + w])


def looped(t, u, a, w):
    return lax.fori_loop(0, 2, lambda i, x: x + (1 - 2 * i) * (t > a + i * w), 0 * u)


# Each has the integral w over (0, 100), from a pulse near t = a.
SPELLINGS = {
    "sign": lambda t, u, a, w: (jnp.sign(t - a) - jnp.sign(t - a - w)) / 2,
    "heaviside": lambda t, u, a, w: jnp.heaviside(t - a, 0.5) - jnp.heaviside(t - a - w, 0.5),
    "floor": lambda t, u, a, w: jnp.floor((t - a) / 200) - jnp.floor((t - a - w) / 200),
    "ceil and //": lambda t, u, a, w: jnp.ceil((t - a) / 200) - (t - a - w) // 200 - 1,
    "round": lambda t, u, a, w: 1.0 - jnp.round(jnp.clip(abs(t - a) / w, 0, 1)),
    "a hat": lambda t, u, a, w: jax.nn.relu(1 - abs(t - a) / w),
    "a parabola": lambda t, u, a, w: jnp.where(t * t - 2 * a * t + a * a < w * w / 4, 1, 0),
    "a cosine": lambda t, u, a, w: 1.0 * (jnp.cos((t - a) / 20) > jnp.cos(w / 40)),
    "a half circle": lambda t, u, a, w: jnp.where(
        (t > a) & (t < a + w), 8 / np.pi / w * jnp.sqrt((t - a) * (a + w - t)), 0
    ),
    "cond": lambda t, u, a, w: lax.cond(
        t > a, lambda: lax.cond(t > a + w, lambda: 0 * u, lambda: 1.0), lambda: 0.0
    ),
    "switch": lambda t, u, a, w: lax.switch(
        jnp.searchsorted(edges(a, w), t), [lambda: 0.0, lambda: 1.0, lambda: 0.0]
    ),
    "a table": lambda t, u, a, w: jnp.eye(3)[1, jnp.clip((t - a) / w + 1, 0, 2.5).astype(int)],
    "interp": lambda t, u, a, w: jnp.interp(t, jnp.stack([a - w, a, a + w]), np.eye(3)[1]),
    "a rule in a jit": jax.jit(gate),
    "a loop": looped,
    "a bell": lambda t, u, a, w: jnp.exp(-np.pi * ((t - a) / w) ** 2),
    "a power": lambda t, u, a, w: jnp.e ** (-np.pi * ((t - a) / w) ** 2),
    "tanh": lambda t, u, a, w: (jnp.tanh(9 * (t - a) / w) - jnp.tanh(9 * (t - a - w) / w)) / 2,
    "cosh": lambda t, u, a, w: 0.5 / jnp.cosh(jnp.clip((t - a) / w, -300, 300)) ** 2,
    "sigmoids": lambda t, u, a, w: jax.nn.sigmoid((t - a) / w) * jax.nn.sigmoid((a - t) / w),
}


@pytest.mark.parametrize("name", SPELLINGS)
@slow
def test_any_spelling_in_time_of_a_short_pulse(name):
    problem = jf.ODE(SPELLINGS[name], (0, 100), 1, (50.0, 0.01))
    for a in 13.7, 50, 88.123:
        assert_allclose(jf.solve(problem.replace(args=(a, 0.01))).u_end, 1.01, rtol=1e-8)


@slow
def test_a_sigmoid_written_out():
    step = lambda x: 1 / (1 + jnp.exp(-x))
    f = lambda t, u: step((t - 37) / 0.01) - step((t - 37.01) / 0.01)
    assert_allclose(jf.solve(jf.ODE(f, (0, 100), 1)).u_end, 1.01, rtol=1e-8)


@slow
def test_a_bell_anywhere():
    problem = jf.ODE(lambda t, u, c: jnp.exp(-((t - c) ** 2) / 2) - 0.001 * u, (0, 1000), 0, 0)
    centres = np.linspace(50, 950, 100)
    exact = np.sqrt(2 * np.pi) * np.exp(5e-7 - 0.001 * (1000 - centres))
    assert_allclose(jf.sweep(problem, {"args": centres}).u_end, exact, rtol=1e-8)


def test_a_smooth_equation_has_no_schedule():
    f = lambda t, u, k: jnp.sin(t) * jnp.exp(-k * t) - (u == t) + jnp.abs(k)
    assert jax.tree.leaves(jf.ODE(f, (0, 1), 1, 2)._system.switches) == []


def dosed(p, kind=jf.ODE, **options):
    f = lambda t, u: p[4] * doses(t, 0, p[:2], p[2:4]) - 0.1 * u
    if kind is jf.ODE:
        return jf.solve(jf.ODE(f, (0, 10), 0, **options), max_subdomains=64).u_end
    g = lambda t, u, du: [du[0] - u[1], u[1] - f(t, u[0])]
    return jf.solve(jf.ImplicitODE(g, (0, 10), [0, 0]), max_subdomains=64).u_end[0]


def dosed_exactly(p):
    return p[4] * infused(10, p[:2], p[2:4], 0.1)


# Apart; back to back; a few floats apart; and the second of width zero.
SCHEDULES = np.array(
    [[1, 5, 2, 7, 3], [1, 2, 2, 7, 3], [1, 2 + 3 * np.spacing(2.0), 2, 7, 3], [1, 5, 2, 5, 3]]
)


@pytest.mark.parametrize(("derive", "kind"), [(jax.grad, jf.ODE), (jax.jacfwd, jf.ImplicitODE)])
@slow
def test_each_switch_has_its_own_derivative(derive, kind):
    found = jax.vmap(derive(lambda p: dosed(p, kind)))(SCHEDULES)
    assert_allclose(found, jax.vmap(jax.grad(dosed_exactly))(SCHEDULES), rtol=1e-7)


@slow
def test_breakpoints_on_the_switches_change_no_derivative():
    found = jax.grad(lambda p: dosed(p, breakpoints=p[:4]))(SCHEDULES[0])
    assert_allclose(found, jax.grad(dosed_exactly)(SCHEDULES[0]), rtol=1e-7)


@slow
def test_second_derivatives_through_a_kink_and_a_curved_threshold():
    def end(p):
        f = lambda t, u: jnp.minimum(t, p[0]) + jnp.where(t * t < p[1], t, 0)
        return jf.solve(jf.ODE(f, (0, 3), 0), max_subdomains=32).u_end ** 2

    exact, p = lambda p: (3 * p[0] - p[0] ** 2 / 2 + p[1] / 2) ** 2, np.array([2.0, 1.5])
    assert_allclose(jax.hessian(end)(p), jax.hessian(exact)(p), rtol=1e-7)


@slow
def test_a_second_order_problem_with_events_on_a_fixed_partition():
    push = lambda t, x, v: jnp.where(abs(t - 3.3) < 1e-3, 500, 0)
    problem = jf.SecondOrderODE(push, (0, 10), 0, 0, events=jf.Event(lambda t, x, v: x - 2))
    for options in {}, {"subdomains": 4}:
        sol = jf.solve(problem, **options)
        assert_allclose([sol.u_end, sol.du_end, *sol.t_events[0]], [6.7, 1, 5.3], rtol=1e-9)


@slow
def test_members_with_their_own_schedules_in_lockstep(monkeypatch):
    monkeypatch.setattr("jaxforms._program.members.runs_in_turn", lambda: False)
    problem = jf.ODE(lambda t, u, T: jnp.where(t % T < 1, 1, 0) - 0.05 * u, (0, 48), 0, 1)
    periods = np.array([3.0, 7.0, 24.0])
    exact = [infused(48, np.arange(0, 48, T), np.arange(0, 48, T) + 1, 0.05) for T in periods]
    assert_allclose(jf.sweep(problem, {"args": periods}).u_end, exact, rtol=1e-9)


@slow
def test_float32():
    days = np.arange(0.0, 240, 24)
    with jax.enable_x64(False):
        end = jf.solve(
            jf.ODE(lambda t, u: jnp.where(t % 24 < 1, 1, 0) - 0.05 * u, (0, 240), 0)
        ).u_end
    assert_allclose(end, infused(240, days, days + 1, 0.05), rtol=1e-4)


@pytest.mark.parametrize(
    ("forcing", "integral"),
    [
        (lambda t: 1.0 * (jnp.sin(t) ** 2 + jnp.cos(t) ** 2 > 0.5), 10),
        (lambda t: jnp.maximum(jnp.sin(t), jnp.sin(t)), 1 - np.cos(10)),
        (lambda t: jnp.abs(1 - jnp.cos(t)), 10 - np.sin(10)),
        (lambda t: jnp.maximum(t**3, 0) * (jnp.maximum(2 - t, 0) > 0), 4),
        (lambda t: 1.0 * (1 / (t - 4) > 0.5), 2),
        (lambda t: 1.0 * (lax.stop_gradient(t) > 4), 6),
        (lambda t: 1.0 * (jnp.sqrt(6 - t) > 1) + (t < np.inf), 15),
    ],
)
@slow
def test_guards_that_rest_touch_or_have_no_value(forcing, integral):
    sol = jf.solve(jf.ODE(lambda t, u: forcing(t), (0, 10), 1))
    assert_allclose(sol.u_end, 1 + integral, rtol=1e-8)
    assert sol.stats["subdomains"] < 40


@slow
def test_the_gradient_in_the_width_of_daily_pulses_that_have_none():
    end = lambda w: jf.solve(jf.ODE(lambda t, u: (t % 24 < w) - 0.05 * u, (0, 60), 0)).u_end
    exact = np.exp(-0.05 * (60 - np.array([0, 24, 48]))).sum()
    assert_allclose(jax.jvp(end, (0.0,), (1.0,)), (0, exact), rtol=1e-8)


@slow
def test_a_comparison_in_another_precision():
    f = lambda t, u: 100.0 * ((jnp.float32(t) > 20) & (jnp.float32(t) < 20.5))
    assert_allclose(jf.solve(jf.ODE(f, (0, 72), 0)).u_end, 50, rtol=1e-5)


@slow
def test_ten_thousand_samples_fit_under_jit():
    held = lambda u0: jf.solve(jf.ODE(lambda t, u: jnp.floor(1000 * t), (0, 10), u0)).u_end
    assert_allclose(jax.jit(held)(0.0), 9999 * 5, rtol=1e-9)
