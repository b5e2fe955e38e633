"""A fitted model as a JAX function, a formula, a plot and a file."""

import io
import subprocess
import sys
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

from jaxforms import dpnn
from jaxforms._base import archive

X = np.random.default_rng(0).uniform(1, 10, (24, 2))
STORED = Path(__file__).with_name("model-v1.npz")
ODD_NAMES = ["cost $ (50%_a)", r"\frac{x}^#&~$"]


def law(X):
    return X[..., 0] * X[..., 1] / (X[..., 0] + 2 * X[..., 1])


@pytest.fixture(scope="module")
def model():
    return dpnn.fit(X, law(X))


@pytest.fixture(scope="module")
def evolved():
    wide = np.column_stack([X, X[::-1, 0] - 5])
    return dpnn.fit(wide, wide.sum(1), trainer=dpnn.Evolution(generations=20, active=10)), wide


def test_jit_vmap_and_grad_match_the_law(model):
    far = 30 * X
    np.testing.assert_allclose(jax.jit(lambda m, x: m(x))(model, far), law(far))
    ours, true = (jax.jit(jax.vmap(jax.grad(f)))(far) for f in (model, law))
    np.testing.assert_allclose(ours, true)
    np.testing.assert_allclose(jax.jit(model)(far.reshape(4, 6, 2)), law(far).reshape(4, 6))


def test_gradient_by_the_model_is_a_model(model):
    gradient = jax.grad(lambda m: m(X[0]))(model)
    # The output is linear in the weights.
    assert gradient.laws[0].weights @ model.laws[0].weights == pytest.approx(law(X[0]))


def test_slope_at_zero_is_that_of_the_law():
    s = np.linspace(0, 400, 12)
    assert jax.grad(dpnn.fit(s, 7 * s / (60 + s)))(0.0) == pytest.approx(7 / 60)


def test_long_tables_are_predicted_in_chunks(model):
    many = np.random.default_rng(1).uniform(1, 10, (10_001, 2))
    np.testing.assert_allclose(model(many), law(many))
    np.testing.assert_allclose(jax.jit(model)(many), law(many))
    assert model(many[:0]).shape == (0,)


def test_spread_is_a_jax_function_too():
    noisy = law(X) * np.random.default_rng(1).normal(1, 0.01, len(X))
    model = dpnn.fit(X, noisy, trainer=dpnn.Search(effort=0.1))
    np.testing.assert_allclose(jax.jit(model.spread)(X), model.spread(X))


@settings(max_examples=50)
@given(point=st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3))
def test_finite_inputs_meet_no_pole(model, evolved, point):
    assert np.isfinite([model(point[:2]), model.spread(point[:2]), evolved[0](point)]).all()


def test_text_gives_the_law_and_its_range(model):
    formula, remark = str(model).splitlines()
    assert formula == "y = 0.5*x1*x2/(0.5*x1 + x2)"
    assert remark.startswith("no input is floored for x1 >= ")
    assert r"\frac{0.5\,x_{1}\,x_{2}}" in model._repr_latex_()


def test_a_shifted_column_is_printed_in_its_own_units():
    celsius = np.linspace(-20, 30, 12)
    assert dpnn.fit({"T": celsius}, 350 / (273 + celsius)).formula() == "y = 350/(273 + T)"


def test_formula_of_nested_blocks_computes_the_model(evolved):
    model, wide = evolved
    names = dict(zip(["x1", "x2", "x3"], wide.T, strict=True))
    exec(model.formula(15), names)
    np.testing.assert_allclose(names["y"], model(wide), rtol=1e-9)


def test_odd_names_stay_text():
    y = {"$y^{": law(X)}
    table = dict(zip(ODD_NAMES, X.T, strict=True))
    model = dpnn.fit(table, y)
    assert f"`{ODD_NAMES[0]}`" in model.formula()
    latex = model.latex()
    assert r"cost\ \$\ (50\%\_a)" in latex and r"\backslash{}frac\{x\}" in latex
    first_line = latex.split(r"\displaystyle")[1].split(r"\\[")[0]
    MathTextParser("path").parse("$" + first_line.replace(r"\&", "") + "$")
    for figure in (model.plot_parity(table, y), model.plot_extrapolation()):
        figure.savefig(io.BytesIO())
        plt.close(figure)
    assert [axes.get_xlabel() for axes in figure.axes] == ODD_NAMES


def test_plots_draw_the_law(model):
    measured, predicted = model.plot_parity(X, law(X) + 1).axes[0].lines[-1].get_data()
    np.testing.assert_allclose(measured, predicted + 1)
    ours, truth = model.plot_extrapolation(reach=3, truth=law).axes[0].lines
    np.testing.assert_allclose(ours.get_ydata(), truth.get_ydata())
    assert ours.get_xdata().max() > 2.5 * X[:, 0].max()
    plt.close("all")


def test_save_and_load(model, evolved, tmp_path):
    for original, points in ((model, X), evolved):
        original.save(tmp_path / "law")
        loaded = dpnn.from_archive(archive.read(tmp_path / "law"))
        assert repr(loaded) == repr(original)
        np.testing.assert_array_equal(loaded(points), original(points))


def test_a_file_of_version_1_still_loads():
    model = dpnn.from_archive(archive.read(STORED))
    assert model.formula() == "rate = 7*s/(60 + s)\nnorm = sqrt(s**2 + t**2)"
    np.testing.assert_allclose(model({"s": 3000, "t": 4000}), [7 * 3000 / 3060, 5000])
    assert model.spread([3000, 4000]).max() < 1e-8


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda a: a.meta.pop("features"), "'features' is missing"),
        (lambda a: a.meta["laws"].pop(), "one law per output"),
        (lambda a: a.meta["laws"][0]["neurons"][0][0].append(99), "node 99"),
        (lambda a: a.arrays.update({"laws.0.weights": np.ones(5)}), "do not match"),
        (lambda a: a.arrays["laws.0.weights"].fill(np.nan), "not finite"),
    ],
)
def test_an_inconsistent_file_is_refused(damage, message):
    contents = archive.read(STORED)
    damage(contents)
    with pytest.raises(ValueError, match=message):
        dpnn.from_archive(contents)


def test_a_fit_needs_no_optional_package():
    code = (
        "import sys; sys.modules.update(sklearn=None, pandas=None, matplotlib=None, scipy=None)\n"
        "from jaxforms import dpnn\n"
        "print(dpnn.fit([1, 2, 3], [2, 4, 6]).formula())"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "y = 2*x\n"
