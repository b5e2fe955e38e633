"""The paper's rival: a network with two hidden layers of sigmoids."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

HIDDEN = (10, 10)


def train_sigmoid(X: np.ndarray, y: np.ndarray, starts: int) -> Callable:
    """The best of several L-BFGS runs on standardised data, with a little weight decay."""
    centre, width = X.mean(0), X.std(0)
    networks = [
        MLPRegressor(
            hidden_layer_sizes=HIDDEN,
            activation="logistic",
            solver="lbfgs",
            alpha=1e-4,
            tol=1e-9,
            max_iter=1000,
            random_state=start,
        )
        for start in range(starts)
    ]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for network in networks:
            network.fit((X - centre) / width, (y - y.mean()) / y.std())
    best = min(networks, key=lambda network: network.loss_)
    return lambda points: best.predict((points - centre) / width) * y.std() + y.mean()
