"""Readable laws from few measurements, by the differential polynomial neural network (D-PNN)."""

from jaxforms.dpnn._evolution.networks import MultiLayer, OneBlock
from jaxforms.dpnn._evolution.trainer import Evolution
from jaxforms.dpnn._fitting import fit
from jaxforms.dpnn._model.model import Model
from jaxforms.dpnn._search.trainer import Search

__all__ = ["Evolution", "Model", "MultiLayer", "OneBlock", "Search", "fit"]


def __getattr__(name: str) -> type:
    # scikit-learn is optional, and slow to import.
    if name == "DPNNRegressor":
        from jaxforms.dpnn._estimator import DPNNRegressor

        return DPNNRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
