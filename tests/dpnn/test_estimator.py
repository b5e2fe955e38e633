"""The D-PNN in scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxforms import dpnn
from tests.dpnn.known import POSITIVE


@pytest.mark.slow
def test_regressor_passes_check_estimator():
    check_estimator(dpnn.DPNNRegressor(dpnn.Search(effort=0.02)), on_skip=None)


def test_regressor_in_a_pipeline_and_cross_validation():
    frame = pd.DataFrame(POSITIVE, columns=["mass", "speed"])
    y = POSITIVE[:, 0] * POSITIVE[:, 1] ** 2
    pipeline = make_pipeline(MaxAbsScaler(), dpnn.DPNNRegressor())
    np.testing.assert_allclose(cross_val_score(pipeline, frame, y, cv=2), 1)
    regressor = dpnn.DPNNRegressor().fit(frame, y)
    assert regressor.model_.formula() == "y = mass*speed**2"
    assert regressor.predict(frame, return_std=True)[1].max() < 1e-6
