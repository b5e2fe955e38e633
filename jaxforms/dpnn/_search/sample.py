"""The rows on which candidates are judged, and the values of monomials there."""

import numpy as np
from jaxtyping import Float

from jaxforms.dpnn._data.features import Features
from jaxforms.dpnn._data.types import Columns, PerRow
from jaxforms.dpnn._search.candidate import Candidate
from jaxforms.dpnn._search.monomials import FIRST_POWER, SQUARE, Exponents, Monomial
from jaxforms.dpnn._search.prices import Prices

# A mean square residual that only rounding explains.
EXACT = 1e-25
# Enough for a linear law in the most columns that a fit takes, with a few to spare.
MAX_PARAMETERS = 24
# Where y reaches zero, relative noise is taken to level off at this share of y's size.
NOISE_KNEE = 0.02
# The noise is never taken to be less than this, since residuals are divided by it.
LEAST_NOISE = 1e-30
# The signal is at most this many times y's variance, so that a constant offset does not count.
SIGNAL_PER_VARIANCE = 10


class Sample:
    """Scaled data, with y of size one."""

    def __init__(self, features: Features, X: Columns, y: PerRow) -> None:
        self.features, self.y, self.rows = features, y, len(y)
        self.signed = np.array([feature.signed for feature in features.items], bool)
        self.constant: Monomial = (0,) * len(features)
        # Both have shape (features, rows).
        self.raw, floored = np.split(features.nodes(X)[1:], 2)
        self.logs = np.log(floored)
        self._values: dict[Monomial, PerRow] = {}

        self._distinct_rows = len(np.unique(X, axis=0))
        # With under a third of the rows to spare, a search over so many laws fits noise exactly.
        self.max_parameters = min(max(2 * self._distinct_rows // 3, 1), MAX_PARAMETERS)
        self.prices = Prices(features, self.rows, self.max_parameters)

        # What there is to explain is y's mean square, unless that is nearly all a constant offset.
        self.signal = min(1.0, SIGNAL_PER_VARIANCE * float(np.var(y)) + EXACT)
        self._knee = 0.0 if (y > 0).all() or (y < 0).all() else NOISE_KNEE
        self._equal_weights, self._relative_weights = np.ones_like(y), 1 / self.relative_noise(y)

    def relative_noise(
        self, y: Float[np.ndarray, "*batch rows"]
    ) -> Float[np.ndarray, "*batch rows"]:
        """The size of noise that grows with `y`, up to a constant factor."""
        return np.maximum(np.hypot(y, self._knee), LEAST_NOISE)

    def row_weights(self, relative: bool) -> PerRow:
        """The factors that make every residual equally noisy, under one model of the noise."""
        return self._relative_weights if relative else self._equal_weights

    def values(self, exponents: Exponents) -> Float[np.ndarray, "monomials rows"]:
        """Monomials at every row: their sizes from logarithms, and their signs from odd powers."""
        odd = self.signed & (exponents % SQUARE == FIRST_POWER)
        negative_factors = odd.astype(float) @ (self.raw < 0)
        return np.exp(exponents / FIRST_POWER @ self.logs) * (1 - 2 * (negative_factors % 2))

    def value(self, monomial: Monomial) -> PerRow:
        """One monomial at every row, which is remembered for the next candidate that has it."""
        if monomial not in self._values:
            self._values[monomial] = self.values(np.array([monomial], int))[0]
        return self._values[monomial]

    def admits(self, candidate: Candidate) -> bool:
        """With more parameters than half its distinct rows, only an exact fit is believed."""
        return 2 * candidate.size <= max(self._distinct_rows, 2) or candidate.error < EXACT
