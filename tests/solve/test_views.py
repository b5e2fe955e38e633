"""A solution as pictures and as a table."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf

PROBLEM = jf.ODE(
    lambda t, u: (1j * u[0], {"$a<b$": -u[1]["$a<b$"]}), (0, 2), (1, {"$a<b$": [1, 2]})
)


@pytest.fixture(scope="module")
def sol():
    return jf.solve(PROBLEM)


@pytest.mark.slow
def test_plots_take_and_return_axes(sol):
    figure, ax = plt.subplots()
    assert sol.plot(ax=ax) is ax
    assert len(ax.lines) == 4
    assert_allclose(ax.lines[0].get_ydata(), np.cos(ax.lines[0].get_xdata()), atol=1e-8)
    assert r"\$a<b\$" in ax.get_legend().get_texts()[2].get_text()
    figure.canvas.draw()
    assert_allclose(np.hypot(*sol.plot_phase().lines[0].get_data()), 1)
    assert sol.plot_phase((0, 1, 2)).name == "3d"
    assert_allclose(sol.plot_lengths().lines[0].get_ydata()[::2].sum(), 2)
    assert sol.plot_residual().lines[0].get_ydata().max() == sol.residual.max()
    assert 0 < sol.plot_error(PROBLEM).lines[0].get_ydata().max() < 1e-8
    plt.close("all")


def test_the_summary_escapes_the_users_text(sol):
    assert "a&lt;b" in sol._repr_html_()
    assert "rtol 1e-08" in repr(sol)
