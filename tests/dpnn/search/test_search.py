"""The default search against known laws, far outside the training range."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxforms import dpnn
from tests.dpnn.known import FIXTURES, NOISE, KnownLaw

# Each formula comes with its number of columns, some of which it may not read.
SHORT = {
    "(a + b + c)**2": 3,
    "a*b/(a + b)": 2,
    "a*b/c": 3,
    "sqrt(a**2 + b**2)": 2,
    "7*a/(60 + a)": 1,
}
LONGER = {
    "a**2 + b**2 + c**2": 3,
    "a + b**2 + c**3": 3,
    "sqrt(a + b + c)": 3,
    "sqrt(a**2 + b**2 + c**2)": 4,
    "sqrt(a**2 + a*b + 2*b**2 + 50*c)": 3,
    "sqrt(a*b + c*d)": 5,
    "a*sqrt(b + 2*c)": 4,
    "sqrt(a*b)/c": 5,
    "sqrt(a)/(b + c)": 3,
    "sqrt(a + b)/(c + d)": 4,
    "sqrt(a**2 + b**2) + 0.5*c": 3,
    "sqrt(a**2 + b**2)/(90 + c)": 4,
    "a/sqrt(a**2 + b**2)": 3,
    "(a*b + 100*c)**(2/3)": 3,
    "a*b**(2/3)*sqrt(c)": 4,
    "3*sqrt(a) + b/20": 3,
    "sqrt(a/(b + c))": 4,
    "5*a**2/(120**2 + a**2)": 1,
    "9*a/(40 + a + a**2/150)": 2,
    "a/(50*(1 + b/80) + a)": 3,
    "a*b/((70 + a)*(150 + b))": 2,
    "a*b/(c + d)": 6,
    "a*b/(c*d)": 5,
    "a*b/c**2": 4,
    "(a + b)/(c + d)": 4,
    "(a - b)/(a + b)": 3,
    "(a*b + c*d)/(a + c)": 4,
    "a*b*c/(a*b + b*c + a*c)": 3,
    "a*b/(a**2 + b**2)": 3,
    "a/(1 + b/100 + b**2/20000)": 3,
    "a*b/(a + b) + c": 4,
    "a/b + c/d": 4,
    "a/(100 + a) + b/(50 + b)": 2,
    "(a**2 + b**2)/(a + b)": 2,
    "a*b/(100 + c)**2": 3,
    "(a - 0.5*b)/(1 + a/100 + b/200)": 2,
    "a*(b - c)/d": 5,
    "(a + 2*b + c)/(60 + d)": 4,
    "200*a/(60 + a) - 0.1*b": 3,
    "a**2/(b + 3*c) + 2*d": 4,
    "(a + b)*sqrt(c)/d": 4,
    "a*b/(1 + a*b/30000)": 3,
    "a/(a + b) + c/(c + d)": 4,
}
# These have few rows or many, many idle columns, both signs, or a whole neuron.
AWKWARD = [
    KnownLaw("a + b", 2, span=(5, 500), rows=6),
    KnownLaw("a + b + c", 3, span=(10, 300), rows=12),
    KnownLaw("(c**2 + 2*d**2)**(2/3)/(15 + 3*d + d**2)", 4, span=(0.25, 10)),
    KnownLaw("a*b/(a + b)", 10),
    KnownLaw("(a + b)/(4 + c**2)", 4, span=(-3, 3)),
    KnownLaw("sqrt(a**2 + b**2)", 3, span=(-3, 3)),
    KnownLaw("a*b/(a + b)", 2, rows=100_000),
]
CLEAN = [KnownLaw(*entry) for entry in (SHORT | LONGER).items()] + AWKWARD


def error_of_printed_law(case, noise=0.0):
    X, y = case.measure(noise)
    formula = dpnn.fit(case.named(X), y).formula(15).removeprefix("y = ")
    return case.far_error(KnownLaw(formula, case.columns))


@pytest.mark.parametrize("case", CLEAN, ids=lambda case: case.formula)
def test_clean_data_give_the_exact_law(case):
    assert error_of_printed_law(case) < 1e-8


@pytest.mark.parametrize(("formula", "columns"), SHORT.items())
@pytest.mark.slow
def test_one_percent_noise_gives_under_one_percent_error(formula, columns):
    assert error_of_printed_law(KnownLaw(formula, columns), NOISE) < 0.01


@settings(max_examples=8)
@given(
    powers=st.lists(st.sampled_from([-2, -1, 0.5, 1, 2]), min_size=2, max_size=2),
    knee=st.floats(0.5, 20),
    units=st.lists(st.integers(-30, 30), min_size=4, max_size=4),
)
def test_any_units_give_the_exact_law(powers, knee, units):
    case = KnownLaw(f"a**{powers[0]}*b**{powers[1]}/({knee} + c)", 3, span=(1, 10))
    (X, y), scales = case.measure(), 10.0 ** np.array(units)
    model = dpnn.fit(X * scales[:3], y * scales[3])
    assert case.far_error(lambda points: model(points * scales[:3]) / scales[3]) < 1e-8


@pytest.mark.slow
def test_a_long_noisy_sum_keeps_every_input():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 10, (60, 12))
    model = dpnn.fit(X, X.sum(1) * rng.normal(1, NOISE, 60), trainer=dpnn.Search(effort=0.2))
    np.testing.assert_allclose(model(5 * X), 5 * X.sum(1), rtol=0.02)


@pytest.mark.slow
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


@pytest.mark.slow
def test_airport_pressure_ties_linear_regression_and_beats_persistence():
    rows = np.loadtxt(FIXTURES / "pressure.csv.gz", delimiter=",")
    X, y, train, test = rows[:, :-1], rows[:, -1], slice(200), slice(200, None)
    design = np.column_stack([np.ones(len(X)), X])
    linear = design @ np.linalg.lstsq(design[train], y[train])[0]
    ours, regression, persistence = (
        np.linalg.norm((forecast - y)[test])
        for forecast in (dpnn.fit(X[train], y[train])(X), linear, X[:, 2])
    )
    assert ours < min(1.03 * regression, persistence)
