"""Sweeps: every member is its own solve, and the grid can be read."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxforms as jf
from tests.problems import forced

DECAY = jf.ODE(lambda t, u, p, c: c[1] - p["k"] * u, (0, 1), [1, 2], ({"k": 1}, [0, 0]))
T = np.linspace(0, 1, 5)


def exact(u0=(1, 2), k=1, c=0, t=T):
    return c / k + (np.array(u0) - c / k) * np.exp(-k * np.asarray(t))[..., None]


@pytest.fixture(scope="module")
def grid():
    return jf.sweep(DECAY, {"args.0.k": [1, 2, 3], "u0": [(1, 2), (3, 4)], "rtol": [1e-10, 1e-9]})


def test_axes_multiply(grid):
    assert grid.shape == grid.success.shape == (3, 2, 2)
    assert grid(T).shape == (3, 2, 2, 5, 2)
    assert_allclose(grid(T)[2, 1, 0], exact((3, 4), 3))
    assert_allclose(grid.derivative(T)[1, 0, 1], -2 * exact(k=2))
    assert_allclose(grid.u_end, grid(1))
    own = jf.solve(DECAY.replace(u0=(3, 4), args=({"k": 2}, [0, 0])), rtol=1e-9)
    assert_allclose(grid[1, -1, 1].edges, own.edges, rtol=1e-6)
    assert_allclose(grid[::-2, 1](T), grid(T)[::-2, 1])
    assert grid[::-2, 1].axes["args.0.k"].tolist() == [3, 1]
    assert "args.0.k (3) x u0 (2) x rtol (2)" in repr(grid)


def test_best_spread_plot_and_xarray(grid):
    assert grid.best_index(grid.u_end[..., 0])[:2] == (2, 0)
    assert_allclose(grid.best(-grid.u_end[..., 0]).u_end, exact((3, 4), t=1))
    spread = grid.spread("args.0.k", grid(T))
    assert_allclose([spread.min[0, 0], spread.median[0, 0]], [exact(k=3), exact(k=2)])
    assert len(grid.plot().lines) == 24
    assert grid.plot(grid.cost, along="rtol").get_xlabel() == "rtol"
    data = grid.to_xarray(T)
    assert_allclose(data.u.sel({"args.0.k": 2, "rtol": 1e-9}).isel(u0=1), exact((3, 4), 2))


@pytest.mark.slow
@given(st.integers(1, 16), st.integers(0, 2**32))
def test_names_that_vary_together(count, seed):
    values = np.random.default_rng(seed).uniform(1, 3, (count, 4))
    names = "u0.1", "args.0.k", "args.1.1", "t_span.1"
    grid = jf.sweep(DECAY, {names: values}, t_eval=T)
    assert_allclose(grid.u_eval, [exact((1, u), k, c) for u, k, c, _ in values])
    assert_allclose(grid.t_end, values[:, 3])


@pytest.mark.slow
def test_members_with_their_own_spans_and_events():
    half = jf.Event(lambda t, u, du, w: u)
    problem = jf.SecondOrderODE(lambda t, u, du, w: -w * w * u, (0, 1), 1, 0, 1, events=half)
    grid = jf.sweep(problem, {"t_span": [(0, 1), (0, 200), (0, -2)], "args": [1, 2], "du0": [0]})
    assert_allclose(
        grid([1.5, -1])[:, 1, 0], [[np.nan] * 2, [np.cos(3), np.nan], [np.nan, np.cos(2)]]
    )
    assert_allclose(grid[1, 1, 0].t_events[0], (np.arange(127) + 0.5) * np.pi / 2)
    assert grid[0, 0, 0].t_events[0].size == 0
    assert_allclose(grid.t_events[0][:, 0, 0, 0], [np.nan, np.pi / 2, -np.pi / 2])


@pytest.mark.slow
def test_an_adam_member_equals_its_own_solve():
    problem = jf.ODE(forced, (0, 1), -1)
    over = {"order": [1, 3], "learning_rate": [1e-3, 1e-2], "seed": np.arange(3), "u0": [-1, 0]}
    grid = jf.sweep(problem, over, trainer=jf.Adam(30), init=jf.Uniform(-1, 1), subdomains=4)
    own = jf.solve(
        problem.replace(u0=0), form=jf.Form(order=1), trainer=jf.Adam(30, learning_rate=1e-2),
        init=jf.Uniform(-1, 1, seed=2), subdomains=4,
    )  # fmt: skip
    member = grid[0, 1, 2, 1]
    jax.tree.map(
        assert_allclose, (member(T), member.weights, member.cost), (own(T), own.weights, own.cost)
    )
    assert len(np.unique(grid.u_end)) == 24


@pytest.mark.slow
def test_options_that_change_a_shape_compile_once_each(compilations):
    problem, starts = jf.ODE(forced, (0, 1), -1), [jf.Constant(0), jf.Uniform(0, 1, seed=3)]
    over = {"init": starts, ("kind", "points"): [("tsm", 4), ("mtsm", 5), ("tsm", 4)]}
    with compilations() as seen:
        grid = jf.sweep(problem, over, trainer=jf.Adam(30), subdomains=2)
    assert len(seen) == 2
    assert_allclose(grid(T)[:, 0], grid(T)[:, 2])
    assert "mTSM" in repr(grid[1, 1])
    assert grid.axes["init"][0] == "Constant(value=0)"


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({"ordr": [1]}, "did you mean 'order'"),
        ({"args.0.q": [1]}, "no part 'q'"),
        ({"u0.5": [1]}, "does not fit"),
        ({"u0": []}, "empty"),
        ({"rtol": 1e-3}, "list or an array"),
        ({"rtol": [1e-3, 1e-20]}, "precision"),
        ({"rtol": [1e-3, np.nan, 1e-4]}, "finite"),
        ({"atol": [0, -1]}, "negative"),
        ({"max_length": [1, 0, 2]}, "positive"),
        ({"trainer": [jf.LevenbergMarquardt()], "seed": [1, 1.5, 2]}, "whole number"),
        ({"u0": [[1, 2], [3, np.nan]]}, "finite"),
        ({"args.0.k": [1, np.nan]}, "NaN"),
        ({"order": [7, 0]}, "order must be at least 1"),
        ({"learning_rate": [0.1]}, "needs a trainer"),
        ({"seed": [1, 2]}, "no initial weights"),
        ({("u0", "rtol"): [(1, 2, 3)]}, "vary together"),
        ({("args.0.k", "rtol"): [[1, 2], [0.1, 0.01]]}, "two ways"),
        ({"u0": range(100_000), "rtol": range(100_000)}, "at most"),
    ],
)
def test_bad_axes(over, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jf.sweep(DECAY, over)


@pytest.mark.slow
def test_a_list_for_each_name_and_the_times_of_doses():
    dose = lambda t, u, *_: u + 1
    loose = jf.sweep(DECAY.replace(t_span=(0, 50)), {"atol": [0, [1e-3, 1e-4]]}).stats["subdomains"]
    assert loose[1] < loose[0]
    over = {("args.0.k", "jumps"): ([1, 2], [jf.Jump(0.25, dose), jf.Jump(0.5, dose)])}
    expected = exact(t=1) + np.exp(-0.75), exact(k=2, t=1) + np.exp(-1)
    assert_allclose(jf.sweep(DECAY, over).u_end, expected)


@pytest.mark.slow
def test_the_budget_of_events_holds_for_each_member():
    problem = jf.ODE(lambda t, u, w: w, (0, 10), 0, 1, events=jf.Event(lambda t, u, w: jnp.cos(u)))
    grid = jf.sweep(problem, {"args": [1, 2]}, max_events=3)
    assert grid.status.tolist() == [jf.Status.SUCCESS, jf.Status.MAX_EVENTS]


@pytest.mark.slow
def test_xarray_keeps_leaves_with_like_names_and_the_velocity():
    start = {"a": {"b": 1}, "a_b": 2}
    f = lambda t, u, du: jax.tree.map(jnp.negative, u)
    data = jf.sweep(jf.SecondOrderODE(f, (0, 1), start, 0), {"rtol": [1e-9]}).to_xarray(T)
    assert_allclose([data["u['a']['b']"][0], data["u['a_b']"][0]], np.outer([1, 2], np.cos(T)))
    assert_allclose(data["du['a_b']"][0], -2 * np.sin(T), atol=1e-9)
    assert_allclose(data["du_end['a']['b']"], -np.sin(1))
