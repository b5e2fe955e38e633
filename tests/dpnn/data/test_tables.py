"""Data as users type them, and bad data."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from jaxforms import dpnn

X = np.random.default_rng(0).integers(1, 50, (20, 2))
Y = X[:, 0] * X[:, 1] ** 2
FRAME = pd.DataFrame(X, columns=["mass", "speed"])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        jnp.asarray,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(object),
        lambda a: np.ma.masked_array(a),
    ],
)
def test_kinds_of_array_give_the_same_law(convert):
    model = dpnn.fit(convert(X), convert(Y))
    assert model.formula() == "y = x1*x2**2"
    np.testing.assert_allclose(model(convert(X)), Y)


def test_frames_lend_their_names_and_are_matched_by_them():
    model = dpnn.fit(FRAME.convert_dtypes(), pd.Series(Y / 2, name="energy"))
    assert model.formula() == "energy = 0.5*mass*speed**2"
    np.testing.assert_allclose(model(FRAME.assign(note="text").iloc[:, ::-1]), Y / 2)
    assert model(FRAME.iloc[0, ::-1]) == pytest.approx(Y[0] / 2)
    np.testing.assert_allclose(model({"mass": 2, "speed": [1, 3]}), [1, 9])
    with pytest.raises(ValueError, match=r"lacks the column.*speed"):
        model(FRAME[["mass"]])
    with pytest.raises(ValueError, match="2 input"):
        model(np.ones((4, 3)))


def test_one_dimensional_x_is_one_input():
    model = dpnn.fit(range(-3, 4), [9, 4, 1, 0, 1, 4, 9])
    assert model(5).shape == () and model([5]).shape == (1,)
    np.testing.assert_allclose(model([[5], [-6]]), [25, 36])


def test_two_dimensional_y_gives_a_law_per_column():
    model = dpnn.fit(X, np.column_stack([Y, -X[:, 0] / X[:, 1], 0 * Y]))
    assert model.formula() == "y1 = x1*x2**2\ny2 = -x1/x2\ny3 = 0"
    np.testing.assert_allclose(model([6, 3]), [54, -2, 0])
    assert model.spread(X).shape == (20, 3) and model.rmse.shape == (3,)


def test_negative_constant_and_repeated_columns_do_not_hide_the_law():
    a, b = -X.T
    model = dpnn.fit(np.column_stack([a, 0 * a, b, b]), a * b / (a + b))
    assert model([-300, 0, -600, -600]) == pytest.approx(-200)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([1, 2, np.nan, 4], [1, 2, 3, 4], "X has 1 non-finite.*row 2"),
        ([1, 2, 3, 4], [1, np.inf, 3, 4], "y has 1 non-finite.*row 1"),
        ([1, 2, None, 4], [1, 2, 3, 4], "non-finite"),
        (np.ma.masked_equal([1, 2, 3], 2), [1, 2, 3], "non-finite"),
        ([1, 2, 3, 4], [1, 2, 3], "X has 4 and y has 3"),
        ([1, 2], [1, 2], "too few rows"),
        ([], [], "too few rows"),
        (np.eye(21), np.ones(21), "too many columns"),
        (np.ones((4, 2, 2)), np.ones(4), "must have shape"),
        ([[1, 2], [3], [4, 5]], [1, 2, 3], "rows of one length"),
        ([1j, 2, 3], [1, 2, 3], "real numbers"),
        (FRAME.assign(site="north"), Y, "column 'site'"),
        (FRAME.set_axis(["a", "a"], axis=1), Y, "more than one column named 'a'"),
        ([2, 2, 2], [1, 2, 3], "no column of X varies"),
    ],
)
def test_bad_data_name_their_cause(X, y, message):
    with pytest.raises(ValueError, match=message):
        dpnn.fit(X, y)
