"""The default search against known laws, far outside the training range."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.dpnn import pressure
from experiments.dpnn.laws import DEVELOPMENT, NINE, NOISE, Case
from jaxforms import dpnn

HARD = [
    Case("(c**2 + 2*d**2)**(2/3)/(15 + 3*d + d**2)", 4, 0.25, 10),
    Case("a/(a + b) + c/(c + d)", 4),
    Case("a*b/(a + b)", 10),
    Case("(a + b)/(4 + c**2)", 4, -3, 3),
    Case("sqrt(a**2 + b**2)", 3, -3, 3),
    Case("a*b/(a + b)", 2, rows=100_000),
]


def far_error(case, seed=0, noise=0.0):
    """The error of the printed formula, which spares compiling the model."""
    X, y = case.training(seed, noise)
    model = dpnn.fit(dict(zip("abcdefghij", X.T, strict=False)), y)
    return case.error(Case(model.formula(15).removeprefix("y = "), case.columns), case.far())


@pytest.mark.parametrize("case", NINE + DEVELOPMENT + HARD, ids=lambda case: case.formula)
def test_clean_data_give_the_exact_law(case):
    assert far_error(case) < 1e-8


@pytest.mark.parametrize("case", NINE[4:], ids=lambda case: case.formula)
def test_one_percent_noise_gives_under_one_percent_error(case):
    assert far_error(case, noise=NOISE) < 0.01


@settings(max_examples=8)
@given(
    powers=st.lists(st.sampled_from([-2, -1, 0.5, 1, 2]), min_size=2, max_size=2),
    knee=st.floats(0.5, 20),
    units=st.lists(st.integers(-30, 30), min_size=4, max_size=4),
)
def test_any_units_give_the_exact_law(powers, knee, units):
    case = Case(f"a**{powers[0]}*b**{powers[1]}/({knee} + c)", 3, 1, 10)
    (X, y), scales = case.training(0), 10.0 ** np.array(units)
    model = dpnn.fit(X * scales[:3], y * scales[3])
    assert case.error(lambda points: model(points * scales[:3]) / scales[3], case.far()) < 1e-8


def test_a_long_noisy_sum_keeps_every_input():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 10, (60, 12))
    model = dpnn.fit(X, X.sum(1) * rng.normal(1, NOISE, 60), trainer=dpnn.Search(effort=0.2))
    np.testing.assert_allclose(model(5 * X), 5 * X.sum(1), rtol=0.02)


def test_pure_noise_gives_a_constant_and_always_the_same():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(1, 10, (30, 2)), rng.normal(5, 1, 30)
    first, second = (dpnn.fit(X, y).formula(17) for _ in range(2))
    assert first == second
    assert float(first.removeprefix("y = ")) == pytest.approx(y.mean())


def test_a_denominator_that_cancels_is_left_out():
    a, b, c = np.random.default_rng(0).uniform(1, 10, (3, 30))
    model = dpnn.fit({"a": a, "b": b, "c": c}, a * b / (a + c) + np.sqrt(b))
    assert set(model.formula()[4:].split(" + sqrt")) == {"a*b/(a + c)", "(b)"}


def test_spread_of_a_line_is_at_least_its_standard_error():
    rng = np.random.default_rng(0)
    x = np.linspace(-5, 5, 60)
    y = 3 + 2 * x + rng.normal(0, 0.1, 60)
    points = np.array([-5.0, 0.0, 5.0])
    design = np.vander(points, 2)
    error = np.sqrt(np.diag(design @ np.polyfit(x, y, 1, cov=True)[1] @ design.T))
    ratio = dpnn.fit(x, y).spread(points) / error
    assert (ratio > 0.999).all() and (ratio < 1.5).all()


@pytest.mark.parametrize(("formula", "fails"), [("7*a/(60 + a)", False), ("log(a)", True)])
def test_spread_flags_a_law_that_the_model_cannot_express(formula, fails):
    case = Case(formula, 1)
    model, far = dpnn.fit(*case.training(0, NOISE)), case.far()
    assert (case.error(model, far) > 0.02) == fails
    assert (2 * np.linalg.norm(model.spread(far)) > 0.02 * np.linalg.norm(model(far))) == fails


def test_airport_pressure_ties_linear_regression(tmp_path):
    rmse = pressure.run(True, tmp_path)["median_rmse"]
    assert rmse["D-PNN"] < min(1.03 * rmse["linear regression"], rmse["persistence"])
