"""A law as text and as LaTeX."""

import io

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.mathtext import MathTextParser

from jaxforms import dpnn
from tests.dpnn.known import POSITIVE, harmonic

ODD_NAMES = ["cost $ (50%_a)", r"\frac{x}^#&~$"]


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
    y = {"$y^{": harmonic(POSITIVE)}
    table = dict(zip(ODD_NAMES, POSITIVE.T, strict=True))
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


def test_a_traced_model_prints_without_a_formula(model):
    texts = []
    jax.eval_shape(lambda traced: texts.extend([repr(traced), traced._repr_latex_()]), model)
    assert texts[0].startswith("Model([") and texts[1] is None
