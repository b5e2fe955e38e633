"""The paper's method: published values, and an independent implementation."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf
from tests.problems import forced, forced_exact, rigid_body, rigid_body_invariants

FORCED = jf.ODE(forced, (0, 15), -1)


def training_times(edges, points=10):
    return edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0, 1 - 1e-12, points)


@pytest.mark.slow
def test_tsm_on_one_domain_matches_the_reference_row():
    # Adam has short bursts to the end, and rounding decides when. The median is between them.
    starts = [jf.Constant(-10 + 1e-13 * k) for k in range(9)]
    grid = jf.sweep(
        jf.ODE(lambda t, u: -5 * u, (0, 2), 1), {"order": [1, 2, 3, 4, 5], "init": starts},
        form=jf.Form(output_bias=False, local_time=False), trainer=jf.Adam(1e5), subdomains=1,
    )  # fmt: skip
    t = np.linspace(0, 2, 10)
    errors = np.median(np.abs(grid(t) - np.exp(-5 * t)).mean(-1), 1)
    assert_allclose(errors[:4], [8.26e-2, 6.67e-3, 3.54e-4, 3.96e-4], rtol=0.005)
    assert_allclose(errors[4], 3.4e-5, rtol=0.05)


@pytest.mark.parametrize(
    ("order", "reference"),
    [
        (1, 8.01e-2),
        *(pytest.param(*x, marks=pytest.mark.slow) for x in [(3, 3.16e-2), (5, 3.10e-2)]),
    ],
)
def test_subdomains_match_the_reference_values(order, reference):
    form, trainer = jf.Form(order=order, local_time=False), jf.Adam(1000, incremental=True)
    sol = jf.solve(FORCED, form=form, trainer=trainer, subdomains=100)
    t = training_times(sol.edges)
    assert_allclose(np.abs(sol(t) - forced_exact(t)).mean(), reference, rtol=0.005)
    assert "promises no tolerance" in repr(sol)


def by_the_book(problem, kind, optimizer, epochs, single, edges):
    """Eqs. 10-16 and 32 as written, in global time, from constant weights. Returns u(t_end)."""
    u0, targets = problem.u0, np.array(problem.invariants(problem.u0))

    def form(w, t, t0, u0):
        N = (w["rho"] * jax.nn.sigmoid(w["nu"] * t + w["eta"])).sum(-1) + w["gamma"]
        return (
            u0 + N @ (t - t0) ** np.array([1, 2]) if kind == "tsm" else N[:, 0] + N[:, 1] * (t - t0)
        )

    def cost(w, times, t0, u0):
        def at(t):
            u, du = form(w, t, t0, u0), jax.jacfwd(form, 1)(w, t, t0, u0)
            drift = jnp.array(problem.invariants(u)) - targets
            return ((du - jnp.array(problem.f(t, u))) ** 2).sum() + (drift**2).sum()

        return (jax.vmap(at)(times).mean() + ((form(w, t0, t0, u0) - u0) ** 2).sum()) / 2

    @jax.jit
    def update(w, state, *given):
        steps, state = optimizer.update(jax.grad(cost)(w, *given), state, w)
        return optax.apply_updates(w, steps), state

    for t0, t1 in pairwise(edges):
        w = {name: np.full((3, 2, 4), 0.1) for name in ("nu", "eta", "rho")} | {
            "gamma": np.full((3, 2), 0.1)
        }
        state, times = optimizer.init(w), np.linspace(t0, t1, 3)
        for stage in (1, 2, 3) if single else (3,):
            for _ in range(epochs):
                for batch in times[:stage, None] if single else [times]:
                    w, state = update(w, state, batch, t0, u0)
        u0 = form(w, t1, t0, u0)
    return u0


SCHEDULE = optax.exponential_decay(0.05, 10, 0.5)


@pytest.mark.parametrize(
    ("kind", "trainer", "optimizer"),
    [
        ("tsm", jf.Adam(20, learning_rate=SCHEDULE), optax.adam(SCHEDULE)),
        ("mtsm", jf.Adam(20, batch="single", incremental=True), optax.adam(1e-3)),
        ("mtsm", jf.Optax(optax.lamb(0.01), 20), optax.lamb(0.01)),
    ],
)
@pytest.mark.slow
def test_against_an_independent_implementation(kind, trainer, optimizer):
    problem = jf.ODE(rigid_body, (0, 1), [0.5, 0.6, 0.9], invariants=rigid_body_invariants)
    form, edges = jf.Form(kind, order=2, hidden=4, local_time=False), [0, 0.3, 1]
    sol = jf.solve(
        problem, form=form, trainer=trainer, init=jf.Constant(0.1), subdomains=edges, points=3
    )
    expected = by_the_book(problem, kind, optimizer, 20, trainer.batch == "single", edges)
    assert_allclose(sol.u_end, expected, rtol=1e-9)
    assert_allclose(sol.gaps[0], sol(0.3) - sol(0.3 - 1e-14), atol=1e-12)
    assert (np.abs(sol.gaps).max() > 1e-3) == (kind == "mtsm")


@pytest.mark.slow
def test_levenberg_marquardt():
    sol = jf.solve(FORCED, trainer=jf.LevenbergMarquardt(), subdomains=100)
    t = training_times(sol.edges)
    assert np.abs(sol(t) - forced_exact(t)).mean() < 1e-6


@pytest.mark.parametrize(
    ("trainer", "rtol"),
    [(jf.LevenbergMarquardt(), 1e-5), (jf.Adam(2000, learning_rate=0.01), 1e-2)],
)
@pytest.mark.slow
def test_any_trainer_adapts_to_a_tolerance(trainer, rtol):
    sol = jf.solve(FORCED.replace(t_span=(0, 5)), trainer=trainer, rtol=rtol, atol=rtol)
    t = np.linspace(0, 5, 999)
    assert np.abs(sol(t) - forced_exact(t)).max() < 10 * rtol


@pytest.mark.slow
def test_a_fixed_partition_is_checked_against_a_given_tolerance():
    assert (
        jf.solve(FORCED, subdomains=20, rtol=1e-9, throw=False).status == jf.Status.TOLERANCE_MISSED
    )
    assert jf.solve(FORCED, subdomains=20, rtol=1e-2, atol=0.5).success


@pytest.mark.slow
def test_history_and_a_cost_that_is_not_finite():
    problem = jf.ODE(lambda t, u: -u, (0, 1), 1)
    sol = jf.solve(problem, trainer=jf.Optax(optax.sgd(0.01), 1001, history=True), subdomains=2)
    assert sol.history.shape == (2, len(sol.history_epochs)) == (2, 167)
    assert (np.diff(sol.history) < 0).all()
    assert_allclose(sol.history[:, -1], sol.cost, rtol=0.01)
    assert len(sol.plot_history().lines) == 2
    wild = jf.solve(
        problem, trainer=jf.Optax(optax.sgd(1e3), 1001, history=True), subdomains=2, throw=False
    )
    assert wild.status == jf.Status.NON_FINITE


@pytest.mark.slow
def test_an_optimiser_with_a_line_search():
    sol = jf.solve(
        jf.ODE(lambda t, u: -u, (0, 1), 1), trainer=jf.Optax(optax.lbfgs(), 50), subdomains=2
    )
    assert_allclose(sol.u_end, np.exp(-1), rtol=1e-3)


@pytest.mark.slow
def test_all_weights_with_a_component_that_stays_zero():
    problem = jf.ODE(lambda t, u: [t**2 - u[0], 0], (0, 1), [0, 0])
    sol = jf.solve(problem, trainer=jf.LevenbergMarquardt())
    assert_allclose(sol.u_end, [1 - 2 / np.e, 0], atol=1e-5)
