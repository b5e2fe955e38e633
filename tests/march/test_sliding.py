"""Sliding along a surface and resting on it, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf
from tests.march.switched import FEW, as_kind

slow = pytest.mark.slow


def braking(t, x, v):
    return -2.94 * jnp.sign(v)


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
def test_members_slide_in_lockstep_in_float32(monkeypatch):
    monkeypatch.setattr("jaxforms._program.members.runs_in_turn", lambda: False)
    with jax.enable_x64(False):
        f = lambda t, x, v, mu: -mu * jnp.sign(v)
        grid = jf.sweep(jf.SecondOrderODE(f, (0, 4), 0, 4, 1), {"args": [0.5, 2, 8]})
        assert_allclose(grid.u_end, [12, 4, 1], rtol=1e-4)
