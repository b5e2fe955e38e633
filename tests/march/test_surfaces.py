"""Switches on the state, which nobody declares, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax
from numpy.testing import assert_allclose

import jaxforms as jf
from tests.march.switched import FEW, as_kind

slow = pytest.mark.slow


def growth(p, kind=jf.ODE):
    f = lambda t, u: jnp.where(u < p[0], p[1], 0.25) * u
    return jf.solve(as_kind(kind, f, (0, 3), 1.0), **FEW).u_end


def growth_exactly(p):
    return p[0] * jnp.exp(0.25 * (3 - jnp.log(p[0]) / p[1]))


@pytest.mark.parametrize(("derive", "kind"), [(jax.grad, jf.ODE), (jax.jacfwd, jf.ImplicitODE)])
@slow
def test_the_gradient_in_a_threshold(derive, kind):
    found = derive(lambda p: growth(p, kind))(np.array([2.0, 1.0]))
    assert_allclose(found, [1.3351332938, 0.6169625855], rtol=1e-8)


@slow
def test_second_derivatives_through_a_threshold():
    p = np.array([2.0, 1.0])
    assert_allclose(jax.hessian(growth)(p), jax.hessian(growth_exactly)(p), rtol=1e-7)


@slow
def test_the_second_derivative_through_a_kink():
    end = lambda c: jf.solve(jf.ODE(lambda t, u: u - jax.nn.relu(u - c), (0, 3), 1), **FEW).u_end
    assert_allclose(jax.jacfwd(jax.jacfwd(end))(2.0), -0.5, rtol=1e-7)


def thermostat(t, u, low, width):
    return jnp.array([1.0, jnp.sum((u[0] > low) & (u[0] < low + width))])


@slow
@given(st.integers(0, 2**32))
def test_random_bands_of_the_state(seed):
    generator = np.random.default_rng(seed)
    low = generator.uniform(0, 90, 3).round(generator.choice([-1, 9]))  # often with ties
    width = 10 ** generator.uniform(-6, 1, 3)
    sol = jf.solve(jf.ODE(thermostat, (0, 100), [0, 0], (low, width)))
    assert_allclose(sol.u_end[1], width.sum(), rtol=1e-8, atol=1e-11)


def looped(x, a, w):
    return lax.fori_loop(0, 2, lambda i, y: y + (1 - 2 * i) * (x > a + i * w), 0 * x)


@jax.custom_jvp
def root_gate(x, a, w):
    return jnp.where((x > a) & (x < a + w), jnp.sqrt(1 + 0 * x), 0)


root_gate.defjvp(lambda primals, _: (root_gate(*primals), 0 * primals[0]))

# Each has the integral w, from a pulse near x = a.
SPELLINGS = {
    "heaviside": lambda x, a, w: jnp.heaviside(x - a, 0.5) - jnp.heaviside(x - a - w, 0.5),
    "remainder": lambda x, a, w: 1.0 * ((x - a) % 200 < w),
    "a hat": lambda x, a, w: jax.nn.relu(1 - abs(x - a) / w),
    "a parabola": lambda x, a, w: jnp.where((x - a) ** 2 < w * w / 4, 1, 0),
    "copysign": lambda x, a, w: (jnp.copysign(1, x - a) - jnp.copysign(1, x - a - w)) / 2,
    "argmin": lambda x, a, w: 1.0 * (jnp.argmin(abs(x - a - w * np.arange(-1, 2))) == 1),
    "interp": lambda x, a, w: jnp.interp(x, jnp.stack([a - w, a, a + w]), np.eye(3)[1]),
    "cond": lambda x, a, w: lax.cond(x > a, lambda: 1.0 * (x < a + w), lambda: 0.0),
    "a loop": looped,
    "a rule": root_gate,
    "a bell": lambda x, a, w: jnp.exp(-np.pi * ((x - a) / w) ** 2),
    "tanh": lambda x, a, w: (jnp.tanh(9 * (x - a) / w) - jnp.tanh(9 * (x - a - w) / w)) / 2,
}


@pytest.mark.parametrize("name", SPELLINGS)
@slow
def test_any_spelling_of_a_short_pulse(name):
    f = lambda t, u, a, w: jnp.array([1.0, SPELLINGS[name](u[0], a, w)])
    problem = jf.ODE(f, (0, 100), [0, 1], (50.0, 0.01))
    for a in 13.7, 50, 88.123:
        assert_allclose(jf.solve(problem.replace(args=(a, 0.01))).u_end[1], 1.01, rtol=1e-8)


@slow
def test_thresholds_that_coincide_keep_their_own_derivatives():
    def end(c):
        f = lambda t, u: jnp.where(u[0] < c[0], 1, 2) + jnp.where(u[1] < c[1], 0, np.array([0, 3]))
        return jf.solve(jf.ODE(f, (0, 2), [0, 0]), **FEW).u_end

    def exactly(c):
        first = 4 - c[0]
        return jnp.array([first, first + 3 * (2 - c[1])])

    c = np.ones(2)
    found = jax.jacfwd(end)(c)
    assert_allclose(found[0], [-1, 0], atol=1e-9)
    assert_allclose(found[1].sum(), jax.jacfwd(exactly)(c)[1].sum(), rtol=1e-9)


@slow
def test_an_oscillation_dies_out_on_a_kink():
    f = lambda t, x, v: -v - jnp.where(x > 1, 4, 9) * (x - 1)
    assert_allclose(jf.solve(jf.SecondOrderODE(f, (0, 200), 2, 0)).u_end, 1, rtol=1e-8)


@slow
def test_a_diode_in_the_algebraic_part():
    g = lambda t, u, du: [du[0] - u[1], u[1] - jnp.maximum(u[2], 0), u[2] - jnp.sin(t)]
    assert_allclose(jf.solve(jf.ImplicitODE(g, (0, 5 * np.pi), [0, 1, 1])).u_end[0], 6, rtol=1e-8)


@slow
def test_second_derivatives_stop_at_the_kinks_of_a_large_array():
    starts = np.linspace(0.5, 1.5, 8)

    def end(c):
        return jf.solve(jf.ODE(lambda t, u: jnp.minimum(u, c), (0, 3), starts), **FEW).u_end.sum()

    assert_allclose(jax.hessian(end)(2.0), -0.5 * len(starts), rtol=1e-7)
    with pytest.raises(TypeError, match=r"jax.jit\(jax.hessian"):
        jax.hessian(jax.jit(end))(2.0)


@pytest.mark.parametrize("name", ["a hat", "tanh"])
@slow
def test_a_table_of_pulses_in_one_state(name):
    f = lambda t, u: jnp.array([1.0, SPELLINGS[name](u[0], np.arange(5, 100, 9.1), 0.01).sum()])
    assert_allclose(jf.solve(jf.ODE(f, (0, 100), [0, 1])).u_end[1], 1.11, rtol=1e-8)


@slow
def test_a_smooth_pulse_for_each_of_many_states():
    f = lambda t, u: jnp.stack([jnp.ones(9), SPELLINGS["tanh"](u[0], 50, 0.01)])
    u0 = np.stack([np.arange(9.0), np.ones(9)])
    assert_allclose(jf.solve(jf.ODE(f, (0, 100), u0)).u_end[1], 1.01, rtol=1e-8)


@slow
def test_the_slope_at_rest_on_a_kink():
    f = lambda t, u: 2 * jnp.maximum(-u, 0) - 2 * jnp.maximum(u, 0)
    end = lambda u0: jf.solve(jf.ODE(f, (0, 1), u0), **FEW).u_end
    assert_allclose(jax.jvp(end, (0.0,), (1.0,))[1], np.exp(-2), rtol=1e-8)


@slow
def test_the_cut_of_an_angle_moves():
    def end(a):
        wrapped = lambda t, u: jnp.arctan2(jnp.sin(t - a), jnp.cos(t - a))
        return jf.solve(jf.ODE(wrapped, (0, 5), 0), **FEW).u_end

    assert_allclose(jax.jvp(end, (1.0,), (1.0,))[1], 2 * np.pi - 5, rtol=1e-8)
