"""Which operations of an equation count as surfaces, and which are left free."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxforms as jf

slow = pytest.mark.slow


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


def test_an_iteration_in_the_equation_has_no_surface():
    def root(t, u):
        is_off = lambda x: jnp.any(abs(x * x - u) > 1e-12 * abs(u))
        return lax.while_loop(is_off, lambda x: (x + u / x) / 2, u)

    assert surfaces_of(root, 1) == 0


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
