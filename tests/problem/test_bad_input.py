"""Bad functions and fields are refused with their cause."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxforms as jf


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda t, u: np.sin(u), "jnp.sin for numpy.sin"),
        (lambda t, u: [math.sin(u[0]), 0], "jnp.sin for math.sin"),
        (lambda t, u: u if t > 0 else -u, "jnp.where"),
        (lambda t, u: jnp.ones(3), r"shape \(3,\), but the state has shape \(2,\)"),
        (lambda t, u: None, "returned None"),
        (lambda t, u: jax.pure_callback(np.sin, u, u), "forward mode"),
        (5, "must be a function"),
    ],
)
def test_bad_functions(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jf.ODE(f, (0, 1), [1, 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t_span": (0, np.inf)}, "t_span must be finite"),
        ({"t_span": (0, 1, 2)}, "pair"),
        ({"u0": "1"}, "must hold numbers"),
        ({"u0": []}, "empty"),
        ({"args": np.nan}, "NaN"),
        ({"events": lambda t, u: u}, "jaxforms.Event"),
        ({"y0": 1}, "unknown field"),
    ],
)
def test_bad_problems(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jf.ODE(lambda t, u, c: c - u, (0, 1), 1, 0).replace(**change)
