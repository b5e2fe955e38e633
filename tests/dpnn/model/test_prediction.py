"""A fitted model as a JAX function."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxforms import dpnn
from tests.dpnn.known import POSITIVE, harmonic


def test_jit_vmap_and_grad_match_the_law(model):
    far = 30 * POSITIVE
    np.testing.assert_allclose(jax.jit(lambda m, x: m(x))(model, far), harmonic(far))
    ours, true = (jax.jit(jax.vmap(jax.grad(f)))(far) for f in (model, harmonic))
    np.testing.assert_allclose(ours, true)
    np.testing.assert_allclose(jax.jit(model)(far.reshape(4, 6, 2)), harmonic(far).reshape(4, 6))


def test_gradient_by_the_model_is_a_model(model):
    gradient = jax.grad(lambda m: m(POSITIVE[0]))(model)
    assert isinstance(gradient, dpnn.Model)
    # The output is linear in the weights.
    assert gradient.laws[0].weights @ model.laws[0].weights == pytest.approx(harmonic(POSITIVE[0]))


def test_slope_at_zero_is_that_of_the_law():
    s = np.linspace(0, 400, 12)
    assert jax.grad(dpnn.fit(s, 7 * s / (60 + s)))(0.0) == pytest.approx(7 / 60)


def test_a_table_of_several_chunks_and_an_empty_one_are_predicted(model):
    many = np.random.default_rng(1).uniform(1, 10, (10_001, 2))
    np.testing.assert_allclose(model(many), harmonic(many))
    np.testing.assert_allclose(jax.jit(model)(many), harmonic(many))
    assert model(many[:0]).shape == (0,)


def test_spread_is_a_jax_function_too():
    noisy = harmonic(POSITIVE) * np.random.default_rng(1).normal(1, 0.01, len(POSITIVE))
    model = dpnn.fit(POSITIVE, noisy, trainer=dpnn.Search(effort=0.1))
    np.testing.assert_allclose(jax.jit(model.spread)(POSITIVE), model.spread(POSITIVE))


@settings(max_examples=50)
@given(point=st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3))
def test_finite_inputs_meet_no_pole(model, evolved, point):
    assert np.isfinite([model(point[:2]), model.spread(point[:2]), evolved[0](point)]).all()
