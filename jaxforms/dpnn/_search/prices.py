"""What each part of a law costs, so that the simpler of two equally good laws wins.

Prices are added to n ln(RSS), so each is about twice the log-odds against its part.
"""

import math

import numpy as np
from jaxtyping import Float

from jaxforms.dpnn._data.features import Feature, Features
from jaxforms.dpnn._search.candidate import Candidate
from jaxforms.dpnn._search.monomials import (
    CUBE_ROOT,
    FIRST_POWER,
    RECIPROCAL,
    SQUARE,
    SQUARE_ROOT,
    THREE_HALVES,
    TWO_THIRDS,
    Exponents,
    Monomial,
    as_monomials,
)

# The powers that a block may have. A denominator and a square root are the commonest in laws.
POWER_PRICES = {
    RECIPROCAL: 0.0,
    SQUARE_ROOT: 1.5,
    -SQUARE_ROOT: 5.0,
    TWO_THIRDS: 5.0,
    FIRST_POWER: 4.0,
    SQUARE: 4.0,
    -SQUARE: 4.5,
    THREE_HALVES: 8.0,
    -THREE_HALVES: 8.0,
}
# For each monomial with a free coefficient, and on top of that for each term of the sum.
COEFFICIENT_PRICE = 1.0
TERM_PRICE = 3.0
# For each further set of blocks that some terms share.
GROUP_PRICE = 2.0
# A linear law is likely beforehand, so it pays once, and then only for its choice of terms.
LINEAR_PRICE = 12.0

# Naming one feature among many is information, so it costs this times the log of their number.
FEATURE_PRICE = 2.7
# A shifted copy of a column costs more, so that a law prefers the column as it was measured.
SHIFT_PRICE = 2.0

# An exponent pays for being there, for each whole degree beyond the first, and for a minus sign.
EXPONENT_PRICE, DEGREE_PRICE, NEGATIVE_PRICE = 1.5, 3.5, 1.0
# It also pays for its fractional part. Only halves and thirds are allowed.
FRACTION_PRICES = {0: 0.0, SQUARE_ROOT: 4.0, CUBE_ROOT: 6.0, TWO_THIRDS: 6.0}
# A higher power is more likely a piece of a series than of a law.
MAX_EXPONENT = 6 * FIRST_POWER


def exponent_price(exponent: int) -> float:
    """What an exponent costs: least for 1, more if it is large, negative or a root."""
    if exponent == 0:
        return 0.0
    if abs(exponent) > MAX_EXPONENT:
        return math.inf
    extra_degrees = math.ceil(abs(exponent) / FIRST_POWER) - 1
    fraction = FRACTION_PRICES.get(exponent % FIRST_POWER, math.inf)
    return (
        EXPONENT_PRICE + DEGREE_PRICE * extra_degrees + NEGATIVE_PRICE * (exponent < 0) + fraction
    )


def _is_safe(exponent: int, feature: Feature, in_block: bool) -> bool:
    """Whether a power of a feature can make neither a pole nor a negative base for a root."""
    if exponent < 0 and not feature.positive:
        return False
    if feature.signed:
        return exponent % (SQUARE if in_block else FIRST_POWER) == 0
    return not in_block or exponent % FIRST_POWER == 0


class Prices:
    """The prices of monomials and candidates in these features, fitted to this many rows."""

    def __init__(self, features: Features, rows: int, max_parameters: int) -> None:
        self.features, self.rows, self.max_parameters = features, rows, max_parameters
        self._feature_prices = [
            FEATURE_PRICE * math.log(len(features)) + SHIFT_PRICE * (feature.offset != 0)
            for feature in features.items
        ]
        unshifted = [not feature.offset for feature in features.items]
        first_powers = FIRST_POWER * np.eye(len(features), dtype=int)[unshifted]
        self._linear_monomials = {(0,) * len(features), *as_monomials(first_powers)}
        self._known: dict[tuple[Monomial, bool], float] = {}

    def of_candidate(self, candidate: Candidate) -> float:
        """The price of a candidate's parameters and structure; infinite if it is not allowed."""
        k, n = candidate.size, self.rows
        if k > self.max_parameters:
            return math.inf
        # This is the Bayesian information criterion, with the correction of AICc for few rows.
        price = k * math.log(n) + 2 * k * (k + 1) / max(n - k - 1, 1)
        if k > 1 and self._is_linear(candidate):
            return price + LINEAR_PRICE + 2 * math.log(math.comb(len(self._linear_monomials), k))
        price += sum([self._of_monomial(m, in_block=False) for m, _ in candidate.weights])
        for block in candidate.blocks:
            # One coefficient of a block is not free, since it only sets the block's scale.
            price += sum([self._of_monomial(m, in_block=True) for m in block]) - COEFFICIENT_PRICE
        for raised in {raised for _, raised in candidate.weights}:
            price += GROUP_PRICE + sum([POWER_PRICES[power] for _, power in raised])
        return price + TERM_PRICE * len(candidate.weights)

    def of_monomials(self, exponents: Exponents) -> Float[np.ndarray, "monomials"]:
        """The prices of many monomials at once, without asking whether they are safe."""
        prices = COEFFICIENT_PRICE + (exponents != 0) @ np.array(self._feature_prices)
        for exponent in np.unique(exponents):
            prices += exponent_price(exponent) * (exponents == exponent).sum(1)
        return prices

    def _is_linear(self, candidate: Candidate) -> bool:
        linear = self._linear_monomials
        return not candidate.blocks and all(monomial in linear for monomial, _ in candidate.weights)

    def _of_monomial(self, monomial: Monomial, in_block: bool) -> float:
        """Infinite for a monomial that is not safe in its place."""
        if (monomial, in_block) not in self._known:
            price = COEFFICIENT_PRICE
            for exponent, feature, feature_price in zip(
                monomial, self.features.items, self._feature_prices, strict=True
            ):
                if exponent:
                    safe = _is_safe(exponent, feature, in_block)
                    price += feature_price + exponent_price(exponent) if safe else math.inf
            self._known[monomial, in_block] = price
        return self._known[monomial, in_block]
