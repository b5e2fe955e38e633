"""Laws with known values, and data drawn from them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).with_name("fixtures")
NOISE = 0.01
POSITIVE = np.random.default_rng(0).uniform(1, 10, (24, 2))


def harmonic(X):
    return X[..., 0] * X[..., 1] / (X[..., 0] + 2 * X[..., 1])


@dataclass(frozen=True)
class KnownLaw:
    """A formula in the columns a, b, c, ..., and the span and rows of its measurements."""

    formula: str
    columns: int
    span: tuple[float, float] = (10, 400)
    rows: int = 24

    def named(self, X):
        return dict(zip("abcdefghij", X.T, strict=False))

    def __call__(self, X):
        return eval(self.formula, {"sqrt": np.sqrt, "log": np.log, **self.named(X)})

    def measure(self, noise=0.0):
        """X and y, with noise in proportion to y."""
        rng = np.random.default_rng(0)
        X = rng.uniform(*self.span, (self.rows, self.columns))
        return X, self(X) * rng.normal(1, noise, self.rows)

    def far_points(self):
        """Points up to five times the top of the span, each with a coordinate beyond twice."""
        low, high = self.span
        X = np.random.default_rng(1001).uniform(low, 5 * high, (1000, self.columns))
        return X[X.max(axis=1) > 2 * high]

    def far_error(self, predict):
        """The relative L2 error at those points."""
        X = self.far_points()
        return np.linalg.norm(predict(X) - self(X)) / np.linalg.norm(self(X))
