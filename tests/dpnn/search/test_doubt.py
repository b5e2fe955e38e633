"""The spread against standard errors, and against laws that fail."""

import numpy as np
import pytest

from jaxforms import dpnn
from tests.dpnn.known import NOISE, KnownLaw


def test_spread_of_a_line_is_a_little_over_its_standard_error():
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
    case = KnownLaw(formula, 1)
    model, far = dpnn.fit(*case.measure(NOISE)), case.far_points()
    assert (case.far_error(model) > 0.02) == fails
    assert (2 * np.linalg.norm(model.spread(far)) > 0.02 * np.linalg.norm(model(far))) == fails
