"""Captured functions as a user meets them: through `solve`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxforms as jf


def end_of(f, u0):
    return jf.solve(jf.ODE(f, (0, 1), u0)).u_end


def decay_with(rates):
    @jax.custom_jvp
    def decay(u):
        return -rates * u

    decay.defjvp(lambda primals, tangents: (decay(*primals), -rates * tangents[0]))
    return decay


@pytest.mark.slow
def test_two_custom_functions_from_one_factory_have_their_own_gradients():
    for rate in (1.0, 3.0):
        decay = decay_with(np.full(2, rate))
        first = lambda u0, decay=decay: end_of(lambda t, u: decay(u), u0)[0]
        value, gradient = jax.value_and_grad(first)(np.ones(2))
        np.testing.assert_allclose([value, gradient[0]], np.exp(-rate), rtol=1e-6)


@pytest.mark.slow
def test_a_changed_global_that_only_a_rule_reads_reaches_the_next_gradient():
    settings = {}
    same = jax.custom_jvp(lambda u: u)
    same.defjvp(lambda primals, tangents: (primals[0], settings["slope"] * tangents[0]))
    for settings["slope"] in (1.0, 2.0):
        # The true slope in k of the solution of u' = -k u is -1/e, which the rule scales.
        gradient = jax.grad(lambda k: end_of(lambda t, u: -same(k) * u, 1.0))(1.0)
        np.testing.assert_allclose(gradient, -settings["slope"] * np.exp(-1), rtol=1e-6)


@pytest.mark.slow
def test_a_complex_literal_compiles_once(compilations):
    end_of(lambda t, u: -1j * 2.0 * u, 1 + 0j)
    with compilations() as seen:
        end = end_of(lambda t, u: -1j * 3.0 * u, 1 + 0j)
    assert not seen
    np.testing.assert_allclose(end, np.exp(-3j), rtol=1e-6)


@pytest.mark.slow
def test_a_boolean_product():
    A = np.ones((16, 16), bool)
    np.testing.assert_allclose(end_of(lambda t, u: 1.0 * (A @ (u > 0)), np.ones(16)), 2)


@pytest.mark.slow
def test_a_key_in_a_jit_in_a_cond_builds_twice(compilations):
    key = jax.random.key(0)

    def end():
        draw = jax.jit(lambda: jax.random.uniform(key))
        return end_of(lambda t, u: lax.cond(t >= 0, draw, lambda: jnp.zeros(())), 0.0)

    end()
    with compilations() as seen:
        again = end()
    assert not seen
    np.testing.assert_allclose(again, jax.random.uniform(key))
