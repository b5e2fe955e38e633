"""Solves inside callers that have set JAX up in their own way."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from numpy.testing import assert_allclose

import jaxforms as jf

RATES = np.array([1.0, 2.0])


def decay(rate=1.0):
    return jf.ODE(lambda t, u, k: -k * u, (0, 1), [1, 2], (rate,))


def end(rate):
    return jf.solve(decay(rate), max_subdomains=64).u_end[0]


@pytest.mark.slow
def test_a_traced_solution_is_read_inside_a_loop_and_after_it():
    def read(rate):
        sol = jf.solve(decay(rate), max_subdomains=64)
        return lax.map(sol, jnp.array([0.25, 0.5]))[:, 0], sol.u_end[0]

    with jax.checking_leaks():
        inside, after = jax.jit(read)(2.0)
    assert_allclose([*inside, after], np.exp([-0.5, -1, -2]))


@pytest.mark.slow
def test_a_solution_inside_the_next_equation():
    def chained(rate):
        first = jf.solve(decay(rate), max_subdomains=64)
        second = jf.solve(jf.ODE(lambda t, u: first(t)[0], (0, 1), 0), max_subdomains=64)
        return first.u_end[0], second.u_end

    with jax.checking_leaks():
        assert_allclose(jax.jit(chained)(2.0), [np.exp(-2), (1 - np.exp(-2)) / 2])


@pytest.mark.slow
def test_a_known_problem_and_solution_are_first_read_under_a_trace():
    problem = decay()
    with jax.checking_leaks():
        assert_allclose(jax.jit(lambda: jf.solve(problem, max_subdomains=64).u_end[0])(), 1 / np.e)
        sol = jf.solve(problem)
        assert_allclose(jax.jit(sol)(0.5)[0], np.exp(-0.5))
    assert_allclose(sol.u_end[0], 1 / np.e)


@pytest.mark.slow
def test_a_gradient_leaks_no_tracer():
    with jax.checking_leaks():
        assert_allclose(jax.jit(jax.vmap(jax.grad(end)))(RATES), -np.exp(-RATES))


STRICT = {
    "disable_jit": jax.disable_jit,
    "rank": lambda: jax.numpy_rank_promotion("raise"),
    "dtype": lambda: jax.numpy_dtype_promotion("strict"),
}


@pytest.mark.parametrize("setting", STRICT)
@pytest.mark.slow
def test_strict_settings(setting):
    jax.clear_caches()
    half = jf.Event(lambda t, u, k: u[0] - 0.5)
    with STRICT[setting]():
        sol = jf.solve(decay().replace(events=half), points=7)
        assert_allclose([sol(0.5)[0], sol.derivative(1)[1]], [np.exp(-0.5), -2 / np.e])
        assert_allclose([sol.t_events[0][0], sol.edges[-1]], [np.log(2), 1])
        assert_allclose(jax.vmap(jax.grad(end))(RATES), -np.exp(-RATES))
        assert_allclose(jax.jit(lambda k: jf.solve(decay(k))(0.5)[0])(1.0), np.exp(-0.5))
        assert_allclose(jf.sweep(decay(), {"args": RATES}, points=7)(1)[:, 0], np.exp(-RATES))
        trained = jf.solve(decay(), trainer=jf.Adam(2000, learning_rate=0.01), subdomains=2)
        assert_allclose(trained(1)[0], 1 / np.e, rtol=0.01)


@pytest.mark.slow
def test_traced_times_under_strict_promotion():
    def times(k):
        double = jf.Event(lambda t, u: u - 2.0, terminal=True)
        sol = jf.solve(jf.ODE(lambda t, u: -k * u, (0, -1), 1, events=double))
        return sol.t_end, sol.t_events[0][0]

    with jax.numpy_dtype_promotion("strict"):
        assert_allclose(jax.jit(times)(1.0), -np.log(2))


@pytest.mark.slow
def test_an_ordered_print(capsys):
    def f(t, u):
        jax.debug.print("at {}", t, ordered=True)
        return -u

    assert_allclose(jf.solve(jf.ODE(f, (0, 1), 1)).u_end, 1 / np.e)
    jax.effects_barrier()
    times = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert_allclose([min(times), max(times)], [0, 1], atol=1e-9)


@pytest.mark.slow
def test_an_ordered_print_under_transformations(capsys):
    def printing_end(rate):
        def f(t, u):
            jax.debug.print("at {}", t, ordered=True)
            return -rate * u

        return jf.solve(jf.ODE(f, (0, 1), 1), max_subdomains=64).u_end

    assert_allclose(jax.jit(printing_end)(1.0), 1 / np.e)
    assert_allclose(jax.grad(printing_end)(1.0), -1 / np.e)
    jax.effects_barrier()
    assert "at 0." in capsys.readouterr().out


def measured(t, u, k):
    return jax.pure_callback(np.cos, jax.ShapeDtypeStruct((), t.dtype), t) * k * u


@pytest.mark.slow
def test_a_callback_that_reads_only_the_time():
    assert_allclose(jf.solve(jf.ODE(measured, (0, 2), 1, 1)).u_end, np.exp(np.sin(2)))


@pytest.mark.slow
def test_such_a_callback_in_a_gradient_and_a_sweep():
    problem = jf.ODE(measured, (0, 2), 1, 1)
    gradient = jax.grad(lambda k: jf.solve(problem.replace(args=k), max_subdomains=64).u_end)(1.0)
    assert_allclose(gradient, np.sin(2) * np.exp(np.sin(2)))
    assert_allclose(jf.sweep(problem, {"args": RATES}).u_end, np.exp(RATES * np.sin(2)))


@pytest.mark.slow
def test_an_optimiser_that_gathers_several_steps():
    def trained(optimizer, epochs):
        return jf.solve(decay(), trainer=jf.Optax(optimizer, epochs), subdomains=2).u_end

    # The weights rest between two updates, so the three gradients that are averaged are equal.
    assert_allclose(
        trained(optax.MultiSteps(optax.adam(0.01), 3), 60), trained(optax.adam(0.01), 20)
    )


@pytest.mark.slow
def test_random_keys_in_a_sweep():
    keys = jax.random.split(jax.random.key(0), 2)
    draws = jax.vmap(jax.random.uniform)(keys)
    problem = jf.ODE(lambda t, u, k, key: k * jax.random.uniform(key), (0, 1), 0, (1, keys[0]))
    grid = jf.sweep(problem, {"args.0": RATES, "args.1": keys})
    assert_allclose(grid.u_end, np.outer(RATES, draws))

    noisy = jf.Optax(optax.noisy_sgd(0.01, key=keys[1]), 10)
    grid = jf.sweep(decay(), {"args": RATES}, trainer=noisy, subdomains=2)
    assert_allclose(grid.u_end[1], jf.solve(decay(2.0), trainer=noisy, subdomains=2).u_end)


@pytest.mark.slow
def test_float32_in_one_thread():
    with jax.enable_x64(False):
        grid = jf.sweep(decay(), {"args": RATES})
        assert grid.u_end.dtype == jf.solve(decay()).u_end.dtype == np.float32
    assert_allclose(grid.u_end[:, 0], np.exp(-RATES), rtol=1e-4)
    assert jf.sweep(decay(), {"args": RATES}).u_end.dtype == np.float64


ON_TWO_DEVICES = """
import jax
jax.config.update("jax_num_cpu_devices", 2)
import jax.numpy as jnp, numpy as np, jaxforms as jf
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
from numpy.testing import assert_allclose

rates = np.array([1.0, 2.0, 3.0, 4.0])
decay = lambda k: jf.ODE(lambda t, u, k: -k * u, (0, 1), [1, 2], (k,))
end = lambda k: jf.solve(decay(k), max_subdomains=64).u_end[0]
mesh = lambda kind: jax.make_mesh((2,), ("x",), (kind,))
"""
USES_OF_DEVICES = {
    "an array on the second device": """
k = jax.device_put(jnp.array([1.0, 2.0]), jax.devices()[1])
problem = jf.ODE(lambda t, u: -k * u, (0, 1), [1, 1])
assert_allclose(jf.solve(problem)(1), np.exp([-1, -2]))
assert_allclose(jf.solve(decay(k)).u_end, np.exp([-1, -2]) * [1, 2])
assert_allclose(jf.sweep(problem, {"u0.0": rates}).u_end[:, 0], rates / np.e)
""",
    "shard_map": """
for kind in AxisType.Auto, AxisType.Explicit:
    given = jax.device_put(rates, NamedSharding(mesh(kind), P("x")))
    spread = jax.shard_map(jax.vmap(end), mesh=mesh(kind), in_specs=P("x"), out_specs=P("x"))
    assert_allclose(jax.jit(spread)(given), np.exp(-rates))
""",
    "a gradient through shard_map": """
def own_end(shared, k):
    f = lambda t, u: jax.lax.cond(t < 9, lambda: -shared * jax.nn.relu(k) * u, lambda: u)
    return jf.solve(jf.ODE(f, (0, 1), k), max_subdomains=64)(1.0)

with jax.set_mesh(mesh(AxisType.Explicit)):
    spread = jax.shard_map(own_end, in_specs=(P(), P("x")), out_specs=P("x"))
    k = np.array([1.0, 9.0])  # so that the devices take different numbers of subdomains
    found = jax.jit(jax.grad(lambda *at: spread(*at).sum(), (0, 1)))(0.5, jax.device_put(k, P("x")))
assert_allclose(found[0], np.sum(-k * k * np.exp(-k / 2)))
assert_allclose(found[1], (1 - k / 2) * np.exp(-k / 2))
""",
    "an explicit mesh": """
given = jax.device_put(rates, NamedSharding(mesh(AxisType.Explicit), P("x")))
assert_allclose(jax.jit(jax.vmap(end))(given), np.exp(-rates))
with jax.set_mesh(mesh(AxisType.Explicit)):
    assert_allclose(jf.solve(decay(jnp.ones(())))(1)[0], 1 / np.e)
    assert_allclose(jax.jit(lambda k: jf.solve(decay(k))(1.0)[0])(1.0), 1 / np.e)
    assert_allclose(jax.jit(jax.vmap(jax.grad(end)))(given), -np.exp(-rates))
""",
    "a sweep under a mesh": """
for kind in AxisType.Auto, AxisType.Explicit:
    with jax.set_mesh(mesh(kind)):
        k = jnp.array([1.0, 2.0])
        f = lambda t, u: jax.lax.cond(t < 9, lambda: -k * u, lambda: jnp.zeros(2))
        problem = jf.ODE(f, (0, 1), [1, 1])
        assert_allclose(jf.solve(problem).u_end[0], 1 / np.e)
        assert_allclose(jf.sweep(problem, {"u0.0": rates})(1)[:, 0], rates / np.e)
""",
}


@pytest.mark.parametrize("use", USES_OF_DEVICES)
@pytest.mark.slow
def test_on_two_devices(use):
    done = subprocess.run(
        [sys.executable, "-c", ON_TWO_DEVICES + USES_OF_DEVICES[use]],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
