"""Compilation, transformations, progress and interruption."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf
from jaxforms import dpnn
from jaxforms._solve import eager
from tests.problems import brusselator, brusselator_start


def decay(rate, u0=1, t1=1):
    return jf.ODE(lambda t, u, c: -rate * u + c, (0, t1), u0, (0 * t1,))


@pytest.mark.slow
def test_new_numbers_compile_nothing(compilations, capsys):
    def work(rate, u0, t1, rtol, seed):
        problem, init = decay(rate, u0, t1), jf.Uniform(-rate, rate, seed)
        sol = jf.solve(problem, rtol=rtol)
        assert_allclose(sol(t1), u0 * np.exp(-rate * t1), rtol=1e-4)
        for trainer in jf.Adam(5 + seed, learning_rate=rtol), jf.Optax(optax.sgd(rtol), 5):
            assert jf.solve(problem, trainer=trainer, init=init, subdomains=2).success
        assert jf.sweep(problem, {"u0": np.arange(3 + seed)}, rtol=rtol).success.all()

    with compilations() as seen:
        work(1.5, 1, 1, 1e-5, 0)
    assert seen
    with compilations() as seen:
        work(2, np.float64(3.5), 4.0, 1e-11, 7)
    assert not seen
    assert capsys.readouterr() == ("", "")


def test_under_jit_and_vmap():
    problem = jf.ODE(lambda t, u: u**2, (0, 1), 1)
    batch = jax.jit(jax.vmap(lambda u0, rtol: jf.solve(problem.replace(u0=u0), rtol=rtol)))(
        jnp.array([0.5, 2, np.nan, 0.5]), jnp.array([1e-10, 1e-8, 1e-8, 1e-20])
    )
    names = [jf.Status(value).name for value in batch.status.tolist()]
    assert names == ["SUCCESS", "BLOW_UP", "INVALID_INPUT", "INVALID_INPUT"]
    assert_allclose(batch([0.25, 1]), [[4 / 7, 1], [4, np.nan], [np.nan] * 2, [np.nan] * 2])
    first = jax.tree.map(lambda x: x[0], batch)
    assert_allclose(first.edges, jf.solve(problem.replace(u0=0.5), rtol=1e-10).edges, rtol=1e-5)
    assert np.isnan(jax.jit(lambda t: first(t))(1.5))


@pytest.mark.slow
def test_adam_under_vmap():
    solved = lambda u0: jf.solve(decay(1.5, u0), trainer=jf.Adam(20), subdomains=2).u_end
    assert_allclose(jax.vmap(solved)(jnp.array([1.0, 2.0])), [solved(1.0), solved(2.0)])


@pytest.mark.slow
def test_members_in_lockstep_as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr("jaxforms._program.members.runs_in_turn", lambda: False)
    reset = jf.Event(lambda t, u, k: u[1] - 0.5, reset=lambda t, u, k: u.at[1].set(1))
    f = lambda t, u, k: [k * (jnp.cos(t) - u[0]) - jnp.sin(t), -u[1] * (1 + (k > 5))]
    grid = jf.sweep(jf.ODE(f, (0, 30), [1, 1], 1, events=reset), {"args": [1, 10, 1e6, 2]})
    periods = np.log(2) / np.array([1, 2, 2, 1])
    assert_allclose(grid.u_end.T, [np.full(4, np.cos(30)), 0.5 ** (30 / periods % 1)])


@pytest.mark.slow
def test_one_long_subdomain_runs_in_chunks_and_can_be_interrupted(monkeypatch, capsys):
    calls = []

    def pace(self, spent, seconds):
        calls.append(spent)
        self.fuel = 100
        if len(calls) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(eager.Runner, "pace", pace)
    with pytest.raises(KeyboardInterrupt):
        jf.solve(decay(1.5), trainer=jf.Adam(10**9), subdomains=2, progress=True)
    assert calls[1:] == [100, 100]
    assert "solving" in capsys.readouterr().err


@pytest.mark.slow
def test_a_learnt_law_inside_an_equation():
    x = np.linspace(0.5, 3, 30)
    law = dpnn.fit(x, 2 * x**2)
    sol = jf.solve(jf.ODE(lambda t, u: -law(u[None])[0], (0, 1), 2))
    assert_allclose(sol.u_end, 0.4, rtol=1e-6)


@pytest.mark.slow
def test_float32():
    code = """
import numpy as np, jaxforms as jf
from tests.problems import CASES
for name in "detest_b1", "hires":
    u_end = jf.solve(CASES[name].problem()).u_end
    assert u_end.dtype == np.float32
    np.testing.assert_allclose(u_end, CASES[name].u_end, rtol=1e-3)
"""
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"JAX_ENABLE_X64": "0"}, check=True
    )


@pytest.mark.slow
def test_a_small_switched_march_compiles_as_one_kernel():
    def f(t, u):
        return [jnp.where(u[2] < 20, 100, 0) - 2 * (u[0] - u[1]), u[0] - 3 * u[1], u[1] - u[2]]

    end = jax.jit(lambda u0: jf.solve(jf.ODE(f, (0, 9), u0), t_eval=np.linspace(0, 9, 20)).u_eval)
    lines = end.lower(np.ones(3)).compile().as_text().splitlines()
    assert any("xla_cpu_small_call" in line and "f64[22,31]" in line for line in lines)


@pytest.mark.slow
def test_a_small_march_compiles_as_one_kernel():
    problem = jf.ODE(brusselator, (0, 1), brusselator_start(3))
    end = jax.jit(lambda u0: jf.solve(problem.replace(u0=u0), t_eval=np.linspace(0, 1, 20)).u_eval)
    lines = end.lower(problem.u0).compile().as_text().splitlines()
    # Of the loops that XLA has marked, only the march carries the buffer of rows.
    assert any("xla_cpu_small_call" in line and "f64[22,58]" in line for line in lines)
