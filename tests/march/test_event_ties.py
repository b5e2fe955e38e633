"""Events at jumps, resets and each other, and changes of sign that are no events."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf

slow = pytest.mark.slow
FEW = {"max_subdomains": 128}


def bounce_of(k):
    reset = lambda t, h, v: (h, v.at[k].multiply(-1))
    return jf.Event(lambda t, h, v: h[k], direction=-1, reset=reset)


@slow
def test_two_balls_that_bounce_together_keep_their_own_derivatives():
    def end(h0):
        fall = lambda t, h, v: jnp.full(2, -9.8)
        problem = jf.SecondOrderODE(fall, (0, 5), h0, [0, 0], events=[bounce_of(0), bounce_of(1)])
        return jf.solve(problem, **FEW).u_end

    assert_allclose(jax.jacrev(end)(np.ones(2)), -10.18434 * np.eye(2), rtol=1e-6, atol=1e-8)


@slow
def test_a_jump_and_a_breakpoint_a_few_floats_apart():
    def end(times):
        f = lambda t, u: jnp.where(t < times[0], 1, 3) - 0.1 * u
        dose = jf.Jump(times[1:], lambda t, u: u + 2)
        return jf.solve(jf.ODE(f, (0, 5), 0, breakpoints=times[:1], jumps=dose), **FEW).u_end

    apart = np.array([[2, 2 + k * np.spacing(2.0)] for k in (-3, -1, 0, 1, 2, 3)])
    exact = np.exp(-0.3) * np.array([-2, 0.2])
    assert_allclose(jax.vmap(jax.grad(end))(apart), np.tile(exact, (6, 1)), rtol=1e-8)


def dosed(times, span=(0, 24), level=150, kind=jf.ODE):
    toxic = jf.Event(lambda t, c: c - level, direction=1, terminal=True)
    more = {"jumps": jf.Jump(times, lambda t, c: c + 100), "events": toxic}
    if kind is jf.ODE:
        return jf.solve(jf.ODE(lambda t, c: -0.05 * c, span, 0, **more), **FEW)
    return jf.solve(jf.ImplicitODE(lambda t, c, dc: dc + 0.05 * c, span, 0, **more), **FEW)


@slow
def test_a_dose_that_passes_a_level_fires_its_event():
    times = np.array([0.0, 8, 16])
    for sol, t in (dosed(times), 8), (dosed(times, span=(0, 8)), 8), (dosed(times, level=50), 0):
        assert sol.status == jf.Status.TERMINATED
        assert [sol.t_end, *sol.t_events[0]] == [t, t]
    assert dosed(times, level=250).status == jf.Status.SUCCESS


@pytest.mark.parametrize("kind", [jf.ODE, jf.ImplicitODE])
@slow
def test_such_an_event_moves_with_its_jump(kind):
    def ends(times):
        sol = dosed(times, kind=kind)
        return jnp.array([sol.t_end, sol.t_events[0][0], sol.u_end, sol.u_events[0][0]])

    slope = 5 * np.exp(-0.35) * np.array([1, -1, 0])
    exact = [[0, 1, 0], [0, 1, 0], slope, slope]
    assert_allclose(jax.jacfwd(ends)(np.array([1.0, 8, 16])), exact, rtol=1e-8, atol=1e-12)


@slow
def test_a_reset_fires_other_events_but_not_its_own():
    spike = jf.Event(lambda t, u: u[0] - 1, reset=lambda t, u: u + np.array([-1, 1]))
    third = jf.Event(lambda t, u: u[1] - 2.5, reset=lambda t, u: u.at[1].set(0))
    sol = jf.solve(jf.ODE(lambda t, u: [1, 0], (0, 6.5), [0, 0], events=[spike, third]))
    assert_allclose(sol.t_events[0], np.arange(1, 7))
    assert_allclose(sol.t_events[1], [3, 6])


@slow
def test_a_bump_in_an_event_function():
    bump = jf.Event(lambda t, x, c, w: jnp.exp(-(((x - c) / w) ** 2)) - 0.5)
    problem = jf.ODE(lambda t, x, c, w: 1, (0, 100), 0, (50, 1), events=bump)
    for c in np.linspace(10, 90, 101):
        for w in 1, 0.01:
            roots = jf.solve(problem.replace(args=(c, w))).t_events[0]
            assert_allclose(roots, c + w * np.sqrt(np.log(2)) * np.array([-1, 1]), rtol=1e-9)


@slow
def test_a_ball_that_starts_on_its_floor_does_not_sink():
    bounce = jf.Event(lambda t, h, v: h, direction=-1, reset=lambda t, h, v: (h, -0.8 * v))
    ball = jf.SecondOrderODE(lambda t, h, v: -9.81, (0, 0.5), 0, 0, events=bounce)
    resting = jf.solve(ball, throw=False)
    assert (resting.status, resting.t_end) == (jf.Status.CHATTERING, 0)
    for speed, up in (-5, 4), (4, 4):
        assert_allclose(jf.solve(ball.replace(du0=speed)).u_end, up / 2 - 9.81 / 8, rtol=1e-9)


@slow
def test_a_zero_at_the_start_fires_no_other_reset():
    count = jf.Event(lambda t, u: u[0], direction=1, reset=lambda t, u: u.at[2].add(1))
    sol = jf.solve(jf.ODE(lambda t, u: [u[1], -u[0], 0], (0, 7), [0, 1, 0], events=count))
    assert_allclose(sol.t_events[0], [2 * np.pi], rtol=1e-8)


@slow
def test_a_pole_is_no_root():
    events = [jf.Event(lambda t, x: jnp.tan(x)), jf.Event(lambda t, x: 1 / (x - 2))]
    sol = jf.solve(jf.ODE(lambda t, x: 1, (0, 7), 0.5, events=events))
    assert_allclose(sol.t_events[0], np.pi * np.array([1, 2]) - 0.5, rtol=1e-9)
    assert len(sol.t_events[1]) == 0


@slow
def test_creeping_towards_zero_is_no_root():
    events = [jf.Event(lambda t, u, k: u - 1), jf.Event(lambda t, u, k: jnp.exp(-k * t))]
    problem = jf.ODE(lambda t, u, k: k * (1 - u), (0, 1000), 0, 1, events=events)
    for k in np.geomspace(0.1, 1e4, 30):
        for rtol in 1e-3, 1e-6, 1e-8, 1e-12:
            sol = jf.solve(problem.replace(args=(k,)), rtol=rtol)
            assert [len(t) for t in sol.t_events] == [0, 0], (k, rtol)


@slow
def test_a_terminal_reset_leaves_an_implicit_problem_consistent():
    def end(level):
        halve = lambda t, u: u * np.array([0.5, 1])
        event = jf.Event(lambda t, u: u[0] - level, terminal=True, reset=halve)
        g = lambda t, u, du: [du[0] - 1, u[1] - u[0] ** 2]
        sol = jf.solve(jf.ImplicitODE(g, (0, 10), [0, 0], events=event), **FEW)
        return jnp.append(sol.u_end, sol.t_end)

    assert_allclose(jax.jvp(end, (3.0,), (1.0,)), [[1.5, 2.25, 3], [0.5, 1.5, 1]], rtol=1e-8)


@slow
def test_switches_within_an_event_function():
    alarm = jf.Event(lambda t, u: jnp.interp(t, np.array([0, 56, 57, 58.0]), np.eye(4)[2]) - 0.5)
    band = jf.Event(lambda t, u: jnp.where((u > 77) & (u < 77.5), 1, -1))
    sol = jf.solve(jf.ODE(lambda t, u: 1, (0, 240), 0, events=[alarm, band]))
    assert_allclose(sol.t_events, [[56.5, 57.5], [77, 77.5]], rtol=1e-9)
