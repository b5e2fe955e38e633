"""Switches on the state, which nobody declares, against closed forms."""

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
FEW = {"max_subdomains": 64}


def as_kind(kind, f, span, u0, **more):
    if kind is jf.ODE:
        return jf.ODE(f, span, u0, **more)
    return jf.ImplicitODE(lambda t, u, du: 2 * (du - f(t, u)), span, u0, **more)


def growth(p, kind=jf.ODE):
    f = lambda t, u: jnp.where(u < p[0], p[1], 0.25) * u
    return jf.solve(as_kind(kind, f, (0, 3), 1.0), **FEW).u_end


def growth_exactly(p):
    return p[0] * jnp.exp(0.25 * (3 - jnp.log(p[0]) / p[1]))


@pytest.mark.parametrize(("derive", "kind"), [(jax.grad, jf.ODE), (jax.jacfwd, jf.ImplicitODE)])
@slow
def test_the_gradient_in_a_threshold(derive, kind):
    found = derive(lambda p: growth(p, kind))(np.array([2.0, 1.0]))
    assert_allclose(found, [1.3351332938, 0.6169625855], rtol=1e-8)


@slow
def test_second_derivatives_through_a_threshold():
    p = np.array([2.0, 1.0])
    assert_allclose(jax.hessian(growth)(p), jax.hessian(growth_exactly)(p), rtol=1e-7)


@slow
def test_the_second_derivative_through_a_kink():
    end = lambda c: jf.solve(jf.ODE(lambda t, u: u - jax.nn.relu(u - c), (0, 3), 1), **FEW).u_end
    assert_allclose(jax.jacfwd(jax.jacfwd(end))(2.0), -0.5, rtol=1e-7)


def thermostat(t, u, low, width):
    return jnp.array([1.0, jnp.sum((u[0] > low) & (u[0] < low + width))])


@slow
@given(st.integers(0, 2**32))
def test_random_bands_of_the_state(seed):
    generator = np.random.default_rng(seed)
    low = generator.uniform(0, 90, 3).round(generator.choice([-1, 9]))  # often with ties
    width = 10 ** generator.uniform(-6, 1, 3)
    sol = jf.solve(jf.ODE(thermostat, (0, 100), [0, 0], (low, width)))
    assert_allclose(sol.u_end[1], width.sum(), rtol=1e-8, atol=1e-11)


def looped(x, a, w):
    return lax.fori_loop(0, 2, lambda i, y: y + (1 - 2 * i) * (x > a + i * w), 0 * x)


@jax.custom_jvp
def root_gate(x, a, w):
    return jnp.where((x > a) & (x < a + w), jnp.sqrt(1 + 0 * x), 0)


root_gate.defjvp(lambda primals, _: (root_gate(*primals), 0 * primals[0]))

# Each has the integral w, from a pulse near x = a.
SPELLINGS = {
    "heaviside": lambda x, a, w: jnp.heaviside(x - a, 0.5) - jnp.heaviside(x - a - w, 0.5),
    "remainder": lambda x, a, w: 1.0 * ((x - a) % 200 < w),
    "a hat": lambda x, a, w: jax.nn.relu(1 - abs(x - a) / w),
    "a parabola": lambda x, a, w: jnp.where((x - a) ** 2 < w * w / 4, 1, 0),
    "copysign": lambda x, a, w: (jnp.copysign(1, x - a) - jnp.copysign(1, x - a - w)) / 2,
    "argmin": lambda x, a, w: 1.0 * (jnp.argmin(abs(x - a - w * np.arange(-1, 2))) == 1),
    "interp": lambda x, a, w: jnp.interp(x, jnp.stack([a - w, a, a + w]), np.eye(3)[1]),
    "cond": lambda x, a, w: lax.cond(x > a, lambda: 1.0 * (x < a + w), lambda: 0.0),
    "a loop": looped,
    "a rule": root_gate,
    "a bell": lambda x, a, w: jnp.exp(-np.pi * ((x - a) / w) ** 2),
    "tanh": lambda x, a, w: (jnp.tanh(9 * (x - a) / w) - jnp.tanh(9 * (x - a - w) / w)) / 2,
}


@pytest.mark.parametrize("name", SPELLINGS)
@slow
def test_any_spelling_of_a_short_pulse(name):
    f = lambda t, u, a, w: jnp.array([1.0, SPELLINGS[name](u[0], a, w)])
    problem = jf.ODE(f, (0, 100), [0, 1], (50.0, 0.01))
    for a in 13.7, 50, 88.123:
        assert_allclose(jf.solve(problem.replace(args=(a, 0.01))).u_end[1], 1.01, rtol=1e-8)


def braking(t, x, v):
    return -2.94 * jnp.sign(v)


@pytest.mark.slow
def test_dry_friction_stops_a_body():
    sol = jf.solve(jf.SecondOrderODE(braking, (0, 10), 0, 10))
    assert_allclose([sol.u_end, sol.du_end], [50 / 2.94, 0], rtol=1e-9, atol=1e-12)
    assert sol.stats["subdomains"] < 15


@pytest.mark.parametrize("action", [{}, {"terminal": True}, {"reset": lambda t, x, v: (x, 0)}])
@slow
def test_an_event_where_friction_stops_it(action):
    stop = jf.Event(lambda t, x, v: v, **action)
    sol = jf.solve(jf.SecondOrderODE(braking, (0, 10), 0, 10, events=stop))
    assert_allclose([*sol.t_events[0], sol.u_end], [10 / 2.94, 50 / 2.94], rtol=1e-9)


FRICTIONS = {
    "sign": jnp.sign,
    "a quotient": lambda v: v / abs(v),
    "two comparisons": lambda v: 1.0 * (v > 0) - 1.0 * (v < 0),
}


def pushed(p, kind=jf.ODE, sign=jnp.sign):
    """A body comes to rest, and sticks until a force that grows overcomes the friction."""
    f = lambda t, u: jnp.array([u[1], p[0] * t - p[1] * sign(u[1])])
    return jf.solve(as_kind(kind, f, (0, 6), jnp.array([0, p[2]])), **FEW).u_end


def pushed_exactly(p):
    a, mu, v0 = p
    stop, late = (mu - jnp.sqrt(mu**2 - 2 * a * v0)) / a, 6 - mu / a
    x = v0 * stop - mu * stop**2 / 2 + a * stop**3 / 6
    return jnp.array([x + a * late**3 / 6, a * late**2 / 2])


PUSH = np.array([0.5, 2.0, 1.0])


@pytest.mark.parametrize("name", FRICTIONS)
@slow
def test_a_body_sticks_and_is_let_go(name):
    assert_allclose(pushed(PUSH, sign=FRICTIONS[name]), pushed_exactly(PUSH), rtol=1e-8)


@pytest.mark.parametrize(("derive", "kind"), [(jax.jacrev, jf.ODE), (jax.jacfwd, jf.ImplicitODE)])
@slow
def test_derivatives_through_sliding(derive, kind):
    found = derive(lambda p: pushed(p, kind))(PUSH)
    assert_allclose(found, jax.jacfwd(pushed_exactly)(PUSH), rtol=1e-6, atol=1e-9)


def at_rest(force, limit):
    return jnp.where(abs(force) <= limit, 0, force - 0.6 * jnp.sign(force))


STATIC_FRICTIONS = {
    "an equality": lambda F, v, limit: jnp.where(v == 0, at_rest(F, limit), F - 0.6 * jnp.sign(v)),
    "what is left": lambda F, v, limit: jnp.select(
        [v > 0, v < 0], [F - 0.6, F + 0.6], at_rest(F, limit)
    ),
}


def stuck_exactly(limit):
    """The body stops, sticks until the force t / 4 reaches the limit, and slips until t = 6."""
    stop, start = 2.4 - jnp.sqrt(2.4**2 - 4), 4 * limit
    late = 6 - start
    return 0.5 * stop - 0.3 * stop**2 + stop**3 / 24 + (limit - 0.6) * late**2 / 2 + late**3 / 24


@pytest.mark.parametrize("name", STATIC_FRICTIONS)
@slow
def test_static_friction_holds_more_than_sliding_friction(name):
    def end(limit):
        f = lambda t, x, v: STATIC_FRICTIONS[name](t / 4, v, limit)
        return jf.solve(jf.SecondOrderODE(f, (0, 6), 0, 0.5), **FEW).u_end

    found, exact = (jax.jvp(x, (1.1,), (1.0,)) for x in (end, stuck_exactly))
    assert_allclose(found, exact, rtol=1e-7)


@slow
def test_a_body_stays_on_a_slope_on_which_it_would_slide():
    f = lambda t, x, v: jnp.where(v == 0, 0, -0.8 - 0.6 * jnp.sign(v))
    assert_allclose(jf.solve(jf.SecondOrderODE(f, (0, 5), 0, 1)).u_end, 1 / 2.8, rtol=1e-8)


@pytest.mark.parametrize(
    ("rate", "end"),
    [
        (lambda x: jnp.select([x < 20, (x > 20) & (x < 21), x > 21], [10.0, 1.0, 3.0]), 39),
        (lambda x: jnp.where(x % 2 < 1, 1.0, 0) + jnp.where(x % 2 > 1, 2.0, 0), 12),
    ],
)
@slow
def test_a_gap_between_strict_inequalities_holds_nothing(rate, end):
    assert_allclose(jf.solve(jf.ODE(lambda t, x: rate(x), (0, 9), 0)).u_end, end, rtol=1e-8)


@slow
def test_a_direction_that_vanishes_is_named_and_its_remedy_works():
    f = lambda t, x, v, least: -v / (jnp.linalg.norm(v) + least)
    problem = jf.SecondOrderODE(f, (0, 10), [0, 0], [3, 4], 0.0)
    assert "norm(v)" in jf.solve(problem, throw=False).message
    assert_allclose(jf.solve(problem.replace(args=1e-9)).u_end, [7.5, 10], rtol=1e-7)


@slow
def test_a_relay_follows_a_curved_surface_from_rest():
    f = lambda t, u: -0.5 * jnp.sign(u**3 - jnp.sin(t) ** 3) + 0.5 * jnp.cos(t) * 1.9
    sol = jf.solve(jf.ODE(f, (0.2, 3), 0.3))
    assert_allclose(sol([1.0, 2.0, 3.0]), np.sin([1, 2, 3]), rtol=1e-7)


@slow
def test_two_surfaces_at_once_are_refused():
    sol = jf.solve(jf.ODE(lambda t, v: -jnp.sign(v), (0, 10), [1, 2]), throw=False)
    assert sol.status == jf.Status.TWO_SURFACES
    assert_allclose(sol.t_end, 2, rtol=1e-9)


@slow
def test_thresholds_that_coincide_keep_their_own_derivatives():
    def end(c):
        f = lambda t, u: jnp.where(u[0] < c[0], 1, 2) + jnp.where(u[1] < c[1], 0, np.array([0, 3]))
        return jf.solve(jf.ODE(f, (0, 2), [0, 0]), **FEW).u_end

    def exactly(c):
        first = 4 - c[0]
        return jnp.array([first, first + 3 * (2 - c[1])])

    c = np.ones(2)
    found = jax.jacfwd(end)(c)
    assert_allclose(found[0], [-1, 0], atol=1e-9)
    assert_allclose(found[1].sum(), jax.jacfwd(exactly)(c)[1].sum(), rtol=1e-9)


@pytest.mark.parametrize(
    ("f", "u0", "end"),
    [
        (lambda t, h: -jnp.sqrt(jnp.maximum(h, 0)), 1, 0),  # a branch without a value beyond
        (lambda t, u: jnp.where(u < 1, 5 * (1 - u), 1), 0, 1),  # a surface that is never reached
        (lambda t, h: jnp.where(h > 0, -1, 0) + jnp.where(t > 8, 2, 0), 1, 2),  # empty, then filled
        (lambda t, u: jnp.sin(t) - 2 * jnp.sign(u), 0, 0),  # stuck from the start
    ],
)
@slow
def test_solutions_that_rest_on_a_surface(f, u0, end):
    sol = jf.solve(jf.ODE(f, (0, 10), u0), atol=1e-12)
    assert_allclose(sol.u_end, end, atol=1e-8)
    assert sol.stats["subdomains"] < 80


@slow
def test_a_tank_runs_dry_into_another():
    def end(k):
        f = lambda t, h: jnp.array([-k, 1.0]) * jnp.sqrt(jnp.maximum(h[0], 0))
        return jf.solve(jf.ODE(f, (0, 10), [1, 0])).u_end

    assert_allclose(jax.jvp(end, (0.5,), (1.0,)), [[0, 2], [0, -4]], atol=1e-8)


@slow
def test_a_blow_up_is_not_taken_for_running_dry():
    f = lambda t, u: jnp.array([jnp.maximum(u[0], 0) ** 2, -50 * u[1]])
    assert jf.solve(jf.ODE(f, (0, 2), [1, 1]), throw=False).status == jf.Status.BLOW_UP


@slow
def test_an_oscillation_dies_out_on_a_kink():
    f = lambda t, x, v: -v - jnp.where(x > 1, 4, 9) * (x - 1)
    assert_allclose(jf.solve(jf.SecondOrderODE(f, (0, 200), 2, 0)).u_end, 1, rtol=1e-8)


@slow
def test_a_diode_in_the_algebraic_part():
    g = lambda t, u, du: [du[0] - u[1], u[1] - jnp.maximum(u[2], 0), u[2] - jnp.sin(t)]
    assert_allclose(jf.solve(jf.ImplicitODE(g, (0, 5 * np.pi), [0, 1, 1])).u_end[0], 6, rtol=1e-8)


@slow
def test_members_slide_in_lockstep_in_float32(monkeypatch):
    monkeypatch.setattr("jaxforms._program.members.runs_in_turn", lambda: False)
    with jax.enable_x64(False):
        f = lambda t, x, v, mu: -mu * jnp.sign(v)
        grid = jf.sweep(jf.SecondOrderODE(f, (0, 4), 0, 4, 1), {"args": [0.5, 2, 8]})
        assert_allclose(grid.u_end, [12, 4, 1], rtol=1e-4)


def surfaces_of(f, states):
    return jf.ODE(f, (0, 1), np.ones(states))._system.switches.surface_count


@slow
def test_large_arrays_of_kinks_are_left_free_but_not_those_of_jumps():
    back, ahead = lambda u: u - jnp.roll(u, 1), lambda u: jnp.roll(u, -1) - u
    assert surfaces_of(lambda t, u: jax.nn.relu(u) + abs(back(u)), 20) == 0
    assert surfaces_of(lambda t, u: -u * jnp.where(u > 0, back(u), ahead(u)), 20) == 0
    assert surfaces_of(lambda t, u: jnp.where(u > 0, back(u), ahead(u)), 20) == 20


def test_a_softmax_has_no_surface():
    assert surfaces_of(lambda t, u: jax.nn.softmax(u) + jax.nn.softplus(u), 3) == 0


@slow
def test_second_derivatives_stop_at_the_kinks_of_a_large_array():
    starts = np.linspace(0.5, 1.5, 8)

    def end(c):
        return jf.solve(jf.ODE(lambda t, u: jnp.minimum(u, c), (0, 3), starts), **FEW).u_end.sum()

    assert_allclose(jax.hessian(end)(2.0), -0.5 * len(starts), rtol=1e-7)
    with pytest.raises(TypeError, match=r"jax.jit\(jax.hessian"):
        jax.hessian(jax.jit(end))(2.0)


@slow
def test_doses_in_a_long_loop():
    starts = jnp.arange(100) + 0.5

    def f(t, u, width):
        add = lambda i, rate: rate + jnp.where((t > starts[i]) & (t < starts[i] + width), i, 0)
        return lax.fori_loop(0, 100, add, 0.0)

    assert_allclose(jf.solve(jf.ODE(f, (0, 100), 0, 1e-3)).u_end, 4.95, rtol=1e-8)


def counted(t, starts, width, count):
    add = lambda i, rate: rate + jnp.where((t > starts[i]) & (t < starts[i] + width), 1, 0)
    return lax.fori_loop(0, count.astype(int), add, 0.0)


def searched(t, starts, width, count):
    following = lax.while_loop(lambda i: (i < count) & (starts[i] < t), lambda i: i + 1, 0)
    return 1.0 * ((following > 0) & (t < starts[following - 1] + width))


@pytest.mark.parametrize("rate", [counted, searched])
@slow
def test_doses_in_a_loop_whose_count_is_traced(rate):
    def end(width, count):
        f = lambda t, u: rate(t, jnp.arange(70) + 0.5, width, count)
        return jf.solve(jf.ODE(f, (0, 100), 0)).u_end

    found = jax.jvp(end, (1e-3, 67.0), (1.0, 0.0))
    assert_allclose(found, [0.067, 67], rtol=1e-8)


@slow
def test_a_long_while_loop_runs_to_its_end():
    f = lambda t, u, n: lax.fori_loop(0, n.astype(int), lambda i, x: x + (t > 0.5), 0.0)
    assert_allclose(jf.solve(jf.ODE(f, (0, 1), 0, 100.0)).u_end, 50, rtol=1e-8)


def test_an_iteration_in_the_equation_has_no_surface():
    def root(t, u):
        is_off = lambda x: jnp.any(abs(x * x - u) > 1e-12 * abs(u))
        return lax.while_loop(is_off, lambda x: (x + u / x) / 2, u)

    assert surfaces_of(root, 1) == 0


@pytest.mark.parametrize("name", ["a hat", "tanh"])
@slow
def test_a_table_of_pulses_in_one_state(name):
    f = lambda t, u: jnp.array([1.0, SPELLINGS[name](u[0], np.arange(5, 100, 9.1), 0.01).sum()])
    assert_allclose(jf.solve(jf.ODE(f, (0, 100), [0, 1])).u_end[1], 1.11, rtol=1e-8)


@slow
def test_a_smooth_pulse_for_each_of_many_states():
    f = lambda t, u: jnp.stack([jnp.ones(9), SPELLINGS["tanh"](u[0], 50, 0.01)])
    u0 = np.stack([np.arange(9.0), np.ones(9)])
    assert_allclose(jf.solve(jf.ODE(f, (0, 100), u0)).u_end[1], 1.01, rtol=1e-8)


def test_a_network_is_not_watched():
    W = np.ones((9, 2))
    f = lambda t, u: W.T @ (jnp.tanh(W @ u + 1) + jax.nn.relu(W @ u))
    assert jax.tree.leaves(jf.ODE(f, (0, 1), [1, 1])._system.switches) == []


def test_a_bisection_in_the_equation_has_no_surface():
    def root(t, u):
        def halve(_, ends):
            middle = ends.mean()
            return ends.at[1 * (middle**2 > u[0])].set(middle)

        return lax.fori_loop(0, 50, halve, jnp.array([0.0, 9.0]))[:1]

    assert surfaces_of(root, 1) == 0


@slow
def test_a_jump_behind_another_switch_is_not_taken_for_a_kink():
    assert surfaces_of(lambda t, u: jnp.where(u > 2, u - 2 + jnp.where(t > 1e5, 1, 0), 0), 8) == 8


@slow
def test_a_limiter_is_left_free():
    def minmod(t, u):
        a, b = u - jnp.roll(u, 1), jnp.roll(u, -1) - u
        return jnp.where(a * b > 0, jnp.where(abs(a) < abs(b), a, b), 0)

    assert surfaces_of(minmod, 20) == 0


@slow
def test_the_slope_at_rest_on_a_kink():
    f = lambda t, u: 2 * jnp.maximum(-u, 0) - 2 * jnp.maximum(u, 0)
    end = lambda u0: jf.solve(jf.ODE(f, (0, 1), u0), **FEW).u_end
    assert_allclose(jax.jvp(end, (0.0,), (1.0,))[1], np.exp(-2), rtol=1e-8)


@slow
def test_the_cut_of_an_angle_moves():
    def end(a):
        wrapped = lambda t, u: jnp.arctan2(jnp.sin(t - a), jnp.cos(t - a))
        return jf.solve(jf.ODE(wrapped, (0, 5), 0), **FEW).u_end

    assert_allclose(jax.jvp(end, (1.0,), (1.0,))[1], 2 * np.pi - 5, rtol=1e-8)
