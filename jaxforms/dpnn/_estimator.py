"""The D-PNN as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("DPNNRegressor needs scikit-learn: install jaxforms[sklearn]") from error

from jaxforms.dpnn._evolution.trainer import Evolution
from jaxforms.dpnn._fitting import MIN_ROWS, fit
from jaxforms.dpnn._search.trainer import Search


class DPNNRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """`dpnn.fit` for pipelines and cross-validation. Do not centre its inputs.

    Parameters
    ----------
    trainer, progress
        As in `fit`.

    Attributes
    ----------
    model_ : Model
        The fitted model, with its formula and plots.
    n_features_in_, feature_names_in_
        The number of columns in the fit, and their names if they had any.
    """

    def __init__(
        self, trainer: Search | Evolution | None = None, progress: bool | None = False
    ) -> None:
        self.trainer = trainer
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X of shape (rows, columns) and y of shape (rows,) or (rows, outputs)."""
        table, target = validate_data(
            self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=MIN_ROWS
        )
        # Validation strips the names, which the formula needs.
        if hasattr(self, "feature_names_in_"):
            table = dict(zip(self.feature_names_in_, table.T, strict=True))
        named = hasattr(y, "name") or hasattr(y, "columns")
        self.model_ = fit(
            table, y if named else target, trainer=self.trainer, progress=self.progress
        )
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictions, and with `return_std` also their `Model.spread`."""
        check_is_fitted(self)
        table = validate_data(self, X, reset=False)
        prediction = np.array(self.model_(table))
        return (prediction, np.array(self.model_.spread(table))) if return_std else prediction
