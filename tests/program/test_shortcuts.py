"""The cheaper forms of powers and products, against `jax.jit` of the function itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax

from jaxforms._program.capture import capture

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, -2.5, 0.3, 7.0]
EXPONENTS = [-8.0, -7.5, -2.0, -1.5, -1.0, -0.5, 0.0, 0.3, 0.5, 1.0, 1.5, 3.0, 7.5, 8.5, np.inf]


def assert_equals_jit(function, *args):
    actual = np.asarray(jax.jit(capture(function, *args).__call__)(*args))
    expected = np.asarray(jax.jit(function)(*args))
    assert actual.dtype == expected.dtype
    if jnp.issubdtype(expected.dtype, jnp.inexact):
        rtol = 16 * float(jnp.finfo(expected.dtype).eps) if expected.itemsize > 2 else 0
        actual, expected = (x.astype(np.result_type(x.dtype, float)) for x in (actual, expected))
        np.testing.assert_allclose(actual, expected, rtol=rtol)
        zeros = expected == 0
        np.testing.assert_array_equal(*(np.signbit(x.real[zeros]) for x in (actual, expected)))
    else:
        np.testing.assert_array_equal(actual, expected)


def compiled_text(function, *args):
    return jax.jit(capture(function, *args).__call__).lower(*args).as_text()


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int32", "complex128"])
def test_powers_of_special_values(dtype):
    base = np.array([0, 1, -1, -2, 7] if dtype == "int32" else SPECIAL, dtype)
    assert_equals_jit(lambda x: jnp.stack([x**exponent for exponent in EXPONENTS]), base)


def test_a_power_with_an_integer_exponent_keeps_the_type_of_its_base():
    assert_equals_jit(lambda x: lax.pow(x, np.int64(-3)), np.array(SPECIAL, np.float32))


def test_a_half_power_is_a_root_and_has_its_slope_at_zero():
    x = np.array([0.0, 4.0])
    assert "stablehlo.power" not in compiled_text(lambda x: x**1.5, x)
    assert "stablehlo.power" in compiled_text(lambda x: x**1.4, x)
    power = capture(lambda x: x**2.5, 0.0)
    np.testing.assert_allclose(jax.vmap(jax.grad(capture(lambda x: x**1.5, 0.0)))(x), [0, 3])
    np.testing.assert_allclose(jax.vmap(jax.grad(jax.grad(power)))(x), [0, 7.5])


def test_only_a_small_product_avoids_the_library():
    assert "dot_general" not in compiled_text(jnp.matmul, np.ones((16, 16)), np.ones(16))
    assert "dot_general" in compiled_text(jnp.matmul, np.ones((17, 17)), np.ones(17))


def test_a_boolean_product_says_whether_any_term_is_true():
    A, u = np.ones((16, 16), bool), np.ones(16)
    np.testing.assert_array_equal(capture(lambda u: 1.0 * (A @ (u > 0)), u)(u), np.ones(16))


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("bool", None),
        ("int8", None),
        ("int8", "int32"),
        ("int32", None),
        ("float16", None),
        ("float32", None),
        ("float32", "float64"),
        ("complex128", None),
    ],
)
def test_products_keep_their_types(dtype, result):
    generator = np.random.default_rng(0)
    A, x = (generator.uniform(20, 100, shape).astype(dtype) for shape in [(16, 16), 16])
    assert_equals_jit(lambda A, x: lax.dot(A, x, preferred_element_type=result), A, x)


@given(
    shapes=st.sampled_from([((3, 2), (2,)), ((2,), (2, 3)), ((3,), (3,)), ((2, 3, 2), (2,))]),
    dtype=st.sampled_from(["float64", "float32"]),
    data=st.data(),
)
def test_products_of_special_values(shapes, dtype, data):
    def draw(shape):
        size = int(np.prod(shape))
        values = st.lists(st.sampled_from(SPECIAL), min_size=size, max_size=size)
        return np.array(data.draw(values), dtype).reshape(shape)

    with jax.numpy_rank_promotion("raise"):
        assert_equals_jit(jnp.dot, *map(draw, shapes))
