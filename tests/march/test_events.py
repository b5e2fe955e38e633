"""Events, resets and jumps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxforms as jf
from jaxforms._solve.eager import Runner


@pytest.mark.slow
def test_every_root_within_one_subdomain():
    events = [jf.Event(lambda t, y: y, direction=d) for d in (0, 1, -1)]
    problem = jf.ODE(lambda t, y: 3 * t**2 + 12 * t - 4, (-8, 4), -120, events=events)
    for options in {}, {"subdomains": 1}:
        sol = jf.solve(problem, **options)
        for found, roots in zip(sol.t_events, ([-6, -2, 2], [-6, 2], [-2]), strict=True):
            assert_allclose(found, roots, rtol=1e-10)


@pytest.mark.slow
@given(st.floats(0.1, 0.8), st.floats(-5, -1))
def test_two_roots_close_together(first, gap):
    event = jf.Event(lambda t, y, a, b: (y - a) * (y - b))
    roots = first, first + 10**gap
    sol = jf.solve(jf.ODE(lambda t, y, *_: 1.0, (0, 1), 0, roots, events=event))
    assert_allclose(sol.t_events[0], roots, rtol=1e-9)


@pytest.mark.slow
def test_more_events_than_one_chunk_holds():
    problem = jf.ODE(lambda t, y: 1.0, (0, 1000), 0, events=jf.Event(lambda t, y: jnp.sin(3 * y)))
    sol = jf.solve(problem, max_length=10)
    assert_allclose(sol.t_events[0], np.arange(1, 955) * np.pi / 3, rtol=1e-12)
    traced = jax.jit(lambda: jf.solve(problem, max_length=10, max_events=100))()
    assert traced.status == jf.Status.MAX_EVENTS
    assert jf.solve(problem, max_events=954).success
    assert jf.solve(problem, max_events=953, throw=False).status == jf.Status.MAX_EVENTS


@pytest.mark.slow
def test_the_result_does_not_depend_on_where_the_chunks_end(monkeypatch):
    problem = jf.ODE(lambda t, y: 1.0, (0, 1000), 0, events=jf.Event(lambda t, y: jnp.sin(3 * y)))
    first = jf.solve(problem)
    for fuel in 2, 37, 500, 1e9:
        monkeypatch.setattr(Runner, "pace", lambda self, *_, x=fuel: setattr(self, "fuel", x))
        again = jf.solve(problem)
        assert_array_equal(again.edges, first.edges)
        assert_array_equal(again.t_events, first.t_events)


@pytest.mark.slow
def test_a_terminal_event_ignores_the_start():
    ground = jf.Event(lambda t, y: y[0], terminal=True)
    sol = jf.solve(jf.ODE(lambda t, y: [y[1], -0.5], (0, 100), [0, 10], events=ground))
    assert sol.success
    assert sol.status == jf.Status.TERMINATED
    assert_allclose([sol.t_end, *sol.u_end, sol.edges[-1]], [40, 0, -10, 40], atol=1e-10)
    assert np.isnan(sol(41)).all()


def ball(t_end, direction=0):
    bounce = jf.Event(lambda t, h, v: h, direction=direction, reset=lambda t, h, v: (h, -0.8 * v))
    return jf.SecondOrderODE(lambda t, h, v: -2.0, (0, t_end), 1, 0, events=bounce)


@pytest.mark.slow
def test_a_bouncing_ball_and_its_chattering():
    for direction in 0, -1:
        sol = jf.solve(ball(8.5, direction))
        bounces = 9 - 8 * 0.8 ** np.arange(13)
        assert_allclose(sol.t_events[0], bounces, rtol=1e-10)
        assert_allclose(sol.du_events[0], -2 * 0.8 ** np.arange(13), rtol=1e-9)
        assert sol(np.linspace(0, 8.5, 999)).min() > -1e-12
        sol = jf.solve(ball(10, direction), throw=False)
        assert sol.status == jf.Status.CHATTERING
        assert_allclose(sol.t_end, 9, rtol=1e-5)


def test_doses():
    doses = jf.Jump([4, 0, 2, 2, 9], lambda t, u: u + 1)
    sol = jf.solve(jf.ODE(lambda t, u: -u, (0, 4), 0, jumps=doses))
    e = np.exp
    assert_allclose(sol([0, 1, 2, 3]), [1, e(-1), e(-2) + 2, e(-3) + 2 * e(-1)])
    assert_allclose([sol.u_end, sol(4)], e(-4) + 2 * e(-2) + 1)


@pytest.mark.slow
def test_a_dae_restarts_consistently():
    refill = jf.Event(lambda t, u: u[0] - 0.5, reset=lambda t, u: [1, u[1]])
    g = lambda t, u, du: [du[0] + u[0], u[1] ** 3 - u[0]]
    sol = jf.solve(jf.ImplicitODE(g, (0, 2), [1, 1], events=refill))
    assert_allclose(sol.t_events[0], np.log([2, 4]))
    t = np.linspace(0, 2, 101)
    assert_allclose(sol(t)[:, 1], np.exp(-(t % np.log(2)) / 3))


@pytest.mark.slow
def test_events_under_vmap_are_padded():
    batch = jax.vmap(lambda t_end: jf.solve(ball(t_end), max_events=4))(jnp.array([2.0, 3.0]))
    assert_allclose(batch.t_events[0][:, :3], [[1, np.nan, np.nan], [1, 2.6, np.nan]])


@pytest.mark.slow
@given(st.integers(1, 30), st.integers(31, 99), st.integers(-2, 2))
def test_an_event_on_a_breakpoint_occurs_once(start, time, ulps):
    time, event = time / 100, jf.Event(lambda t, u, at: t - at, reset=lambda t, u, at: u + 100)
    at = time + ulps * np.spacing(time)
    sol = jf.solve(jf.ODE(lambda *_: 0.0, (start / 100, 2), 0, at, breakpoints=time, events=event))
    assert_allclose([*sol.t_events[0], sol.u_end], [time, 100])


@pytest.mark.slow
@pytest.mark.parametrize("days", [64, 320, 1000])
def test_a_fast_event_on_a_slow_solution(days):
    daily = jf.Event(lambda t, u: jnp.cos(2 * np.pi * t))
    sol = jf.solve(jf.ODE(lambda t, u: 0.0, (0, days), 0, events=daily))
    assert_allclose(sol.t_events[0], np.arange(0.25, days, 0.5), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("keep", [0, 0.001, 0.1, 0.5, 0.99])
@pytest.mark.parametrize("floor", [0, 1, -1e3])
def test_a_ball_never_sinks_through_its_floor(keep, floor):
    reset = lambda t, h, v, keep, floor: (h, -keep * v)
    bounce = jf.Event(lambda t, h, v, keep, floor: h - floor, direction=-1, reset=reset)
    problem = jf.SecondOrderODE(
        lambda *_: -2.0, (0, 500), floor + 1, 0, (keep, floor), events=bounce
    )
    sol = jf.solve(problem, throw=False)
    assert sol.status == jf.Status.CHATTERING
    assert_allclose(sol.t_end, (1 + keep) / (1 - keep), rtol=1e-3)


@pytest.mark.slow
def test_an_event_function_that_ends_soon_after_its_root():
    event = jf.Event(lambda t, u, c: jnp.log(u) + c, terminal=True)
    problem = jf.ODE(lambda *_: -1.0, (0, 200), 1, 3, events=event)
    assert_allclose(jf.solve(problem).t_end, 1 - np.exp(-3))
    sol = jf.solve(problem.replace(args=-1), throw=False)
    assert sol.status == jf.Status.NON_FINITE
    assert_allclose(sol.t_end, 1, rtol=1e-4)
