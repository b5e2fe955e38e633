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


def test_the_cost_of_complex_numbers_is_real():
    residuals = np.array([[3 + 4j], [1j]])
    assert_allclose(forms.cost(residuals, gap=[2j]), (25 + 1) / 4 + 4 / 2)
    assert_allclose(forms.cost(residuals, share=[1.0, 0.0]), 25 / 2)
    assert_allclose(jax.grad(jax.grad(lambda x: forms.cost(x * residuals)))(0.0), (25 + 1) / 2)


def test_a_vector_of_residuals_is_one_row():
    assert_allclose(forms.cost([3.0, 4.0], gap=2.0), 25 / 4 + 2)


@pytest.mark.parametrize("local_time", [True, False])
@pytest.mark.parametrize("kind", ["tsm", "mtsm"])
def test_an_empty_subdomain_is_the_limit_of_short_ones(kind, local_time):
    form, u0 = jf.Form(kind, local_time=local_time), np.array([1.0, 2.0])
    weights = forms.initial_weights(form, jf.Uniform(-1, 1), states=2)
    u, du = forms.value_and_derivative(form, weights, 0.5, 0.0, u0, 1.0)
    h = 2.0**-40
    limit = by_the_equations(form, jax.device_get(weights), 0.5, h, u0, 0.5 + h + 1e-30j)
    assert_allclose([u, forms.neural_form(form, weights, 0.5, 0.0, u0, 1.0)], [limit.real] * 2)
    if kind == "tsm" or not local_time:  # otherwise the slope has no limit
        assert_allclose(du, 1e30 * limit.imag)


def test_lists_are_arrays_and_a_name_is_no_form():
    form, u0, s = jf.Form(), [1.0, 2.0], [[0.25], [1.0]]
    weights = forms.initial_weights(form, jf.Uniform(-1, 1), states=2)
    truth = [by_the_equations(form, jax.device_get(weights), 0, 1, np.array(u0), t) for (t,) in s]
    assert_allclose(forms.neural_form(form, weights, 0, 1, u0, s), truth)
    assert_allclose(forms.value_and_derivative(form, weights, 0, 1, u0, s)[0], truth)
    for function in forms.neural_form, forms.value_and_derivative:
        with pytest.raises(TypeError, match="form must be like Form"):
            function("tsm", weights, 0, 1, u0, s)
    with pytest.raises(TypeError, match="form must be like Form"):
        forms.initial_weights("tsm", jf.Constant(0))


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


@pytest.mark.slow
def test_the_manual_reads_the_weights_of_a_solution():
    assert_allclose(run_example(2)["middle"], [np.sin(1.25), np.cos(1.25)], rtol=1e-8)


@pytest.fixture(scope="module")
def manual():
    return run_example(0)


def run_example(number):
    """The names that an example of the manual defines."""
    code = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.S | re.M)[number]
    exec(code, names := {})
    return names
