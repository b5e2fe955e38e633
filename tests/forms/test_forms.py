"""The pure functions against their equations, and the manual's method against `solve`."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxforms as jf
from jaxforms import forms
from jaxforms.forms._fast_networks import trained_networks

MANUAL = Path(__file__).parents[2] / "docs" / "forms.md"


def by_the_equations(form, weights, t0, h, u0, t):
    nu, eta, rho, gamma = weights
    x, base, unit = ((t - t0) / h,) * 2 + (h,) if form.local_time else (t, t - t0, 1)
    N = (rho / (1 + np.exp(-(nu * x + eta)))).sum(1) + gamma * form.output_bias
    if form.kind == "tsm":
        return u0 + unit * sum(N[k - 1] * base**k for k in range(1, len(N) + 1))
    return N[0] + unit * sum(N[k - 1] * base ** (k - 1) for k in range(2, len(N) + 1))


@given(st.sampled_from(["tsm", "mtsm"]), st.booleans(), st.booleans(), st.integers(0, 2**32))
def test_the_form_and_its_derivative(kind, local_time, output_bias, seed):
    generator = np.random.default_rng(seed)
    form = jf.Form(kind, local_time=local_time, output_bias=output_bias)
    weights = forms.Weights(*generator.normal(size=(3, 4, 5, 2)), generator.normal(size=(4, 2)))
    t0, h = generator.normal(), generator.choice([-1, 1]) * generator.uniform(0.1, 2)
    u0, s = generator.normal(size=2), generator.uniform(size=3)
    u, du = forms.value_and_derivative(form, weights, t0, h, u0, s[:, None])
    # A complex step gives the derivative to rounding.
    truth = np.array([by_the_equations(form, weights, t0, h, u0, t + 1e-30j) for t in t0 + s * h])
    assert_allclose([u, du], [truth.real, 1e30 * truth.imag], rtol=1e-11, atol=1e-12)
    assert_allclose(forms.neural_form(form, weights, t0, h, u0, s[0]), truth[0].real, atol=1e-12)


def test_the_cost():
    residuals = np.array([[1.0, 2.0], [3.0, np.nan], [0.0, 4.0]])
    assert_allclose(forms.cost(residuals[::2]), (5 + 16) / 4)
    assert_allclose(forms.cost(residuals[::2], gap=np.array([1.0, 2.0])), (5 + 16) / 4 + 5 / 2)
    assert_allclose(forms.cost(residuals, share=np.array([0.75, 0, 0.25])), (3.75 + 4) / 2)


def test_the_initial_weights():
    constant = forms.initial_weights(jf.Form(), jf.Constant(-10), states=2)
    assert [w.shape for w in constant] == [(3, 5, 2)] * 3 + [(3, 2)]
    assert all((w == -10).all() for w in constant)
    low, high = (forms.initial_weights(jf.Form(order=m), jf.Uniform(2, 3, 7), 40) for m in (1, 4))
    assert_array_equal(low.rho[0], high.rho[0])
    assert_allclose([high.nu.min(), high.nu.mean(), high.nu.max()], [2, 2.5, 3], atol=0.03)


def test_the_derivative_rule_agrees_with_autodiff():
    generator = np.random.default_rng(0)
    weights = forms.Weights(
        *generator.normal(size=(3, 2, 4, 1, 3)), generator.normal(size=(2, 1, 3))
    )
    x = generator.normal(size=(5, 1))

    def gradient(networks):
        def cost(weights):
            value, slope = jax.jvp(lambda x: networks(weights, x), (x,), (2 + 0 * x,))
            return jnp.sum(jnp.sin(value) * slope**2)

        return jax.jit(jax.grad(cost))(weights)

    jax.tree.map(assert_allclose, gradient(trained_networks), gradient(forms.networks))


@pytest.mark.parametrize("seed", [0, 3])
def test_the_manuals_method_equals_solve(seed, manual):
    problem, init = jf.ODE(manual["f"], (0, 1.5), -1), jf.Uniform(-0.5, 0.5, seed)
    sol = jf.solve(problem, form=manual["form"], trainer=jf.Adam(500), init=init, subdomains=10)
    assert_allclose(manual["ends"][seed], sol.u_end, rtol=1e-9)
    assert np.ptp(manual["ends"]) > 1e-4


@pytest.fixture(scope="module")
def manual():
    """The names that the first example of the manual defines."""
    code = re.search(r"^```python\n(.*?)^```", MANUAL.read_text(), re.S | re.M)[1]
    exec(code, names := {})
    return names
