"""The bounds of a function of time hold all its values and slopes, and close in on them."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax

from jaxforms._program.capture import capture
from jaxforms._program.switches.intervals import bounds, with_slope

A = np.array([[1.0, -2.0], [-0.5, 3.0]])
EVERYWHERE = jnp.sin, jnp.cos, jnp.tan, jnp.exp, jnp.exp2, jnp.expm1, jnp.tanh, jnp.sinh, jnp.cosh
FUNCTIONS = {
    "unary": lambda t: [f(t) for f in (*EVERYWHERE, jnp.arctan, lax.logistic)],
    "positive": lambda t: [f(t * t + 0.1) for f in (jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt)],
    "within one": lambda t: [jnp.arcsin(t / 11), jnp.arccos(t / 11)],
    "powers": lambda t: [t**2, t**3, t**-1, t**-2, jnp.square(t), t**4.0, 0.5**t, (t * t) ** 0.3],
    "arithmetic": lambda t: [t * (1 - t), (t - 1) / (2 - t), -t / 3],
    "arrays": lambda t: [*(A @ jnp.stack([t, -t])), jnp.cumsum(t * A[0])[::-1] @ (A[1] * t)],
}


@cache
def compiled(name):
    function = capture(lambda t: jnp.stack(FUNCTIONS[name](t)), 1.0)
    both = lambda t: jnp.concatenate(with_slope(function, t))

    def measure(first, last):
        found = bounds(both, first, last)
        return found.low, jax.vmap(both)(jnp.linspace(first, last, 201)), found.high

    return jax.jit(measure)


@pytest.mark.parametrize("name", FUNCTIONS)
@given(st.floats(-5, 5), st.floats(-5, 5))
def test_they_hold_every_sample(name, first, width):
    low, samples, high = compiled(name)(first + 0.0123, first + width + 0.0123)
    slack = 1e-12 * (1 + np.abs(samples))
    assert not ((samples < low - slack) | (samples > high + slack)).any()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_they_close_in(name):
    low, _, high = compiled(name)(0.7, 0.7 + 1e-7)
    assert (high - low < 1e-5).all()
