"""The two plots of a model."""

import matplotlib.pyplot as plt
import numpy as np

from tests.dpnn.known import POSITIVE, harmonic


def test_plots_draw_the_law(model):
    measured, predicted = (
        model.plot_parity(POSITIVE, harmonic(POSITIVE) + 1).axes[0].lines[-1].get_data()
    )
    np.testing.assert_allclose(measured, predicted + 1)
    ours, truth = model.plot_extrapolation(reach=3, truth=harmonic).axes[0].lines
    np.testing.assert_allclose(ours.get_ydata(), truth.get_ydata())
    assert ours.get_xdata().max() > 2.5 * POSITIVE[:, 0].max()
    plt.close("all")
