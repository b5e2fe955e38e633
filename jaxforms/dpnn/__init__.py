"""Readable laws from few measurements, by the differential polynomial neural network (D-PNN)."""

from typing import Any

from .evolution import Evolution
from .fitting import fit, from_archive
from .model import Model
from .networks import MultiLayer, OneBlock
from .search import Search

__all__ = ["Evolution", "Model", "MultiLayer", "OneBlock", "Search", "fit", "from_archive"]


def __getattr__(name: str) -> Any:
    # scikit-learn is optional, and slow to import.
    if name == "DPNNRegressor":
        from .estimator import DPNNRegressor

        return DPNNRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
