"""Switches within loops that are too long to unroll, against closed forms."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from numpy.testing import assert_allclose

import jaxforms as jf

slow = pytest.mark.slow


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
