"""Libraries of monomials: which are the simplest, and what they are worth on a sample."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxforms.dpnn._search.monomials import (
    CUBE_ROOT,
    FIRST_POWER,
    SQUARE,
    SQUARE_ROOT,
    THREE_HALVES,
    TWO_THIRDS,
    Exponents,
    Monomial,
    as_monomials,
)
from jaxforms.dpnn._search.prices import exponent_price
from jaxforms.dpnn._search.sample import Sample

# Every regression and every edit multiplies by a whole library, so their time grows with this.
LIBRARY_SIZE = 1500
# The powers that one feature may have in a library. Edits reach higher ones step by step.
WHOLE_POWERS = tuple(sign * degree * FIRST_POWER for degree in (1, 2, 3, 4) for sign in (1, -1))
ROOTS = tuple(
    sign * p for p in (SQUARE_ROOT, THREE_HALVES, TWO_THIRDS, CUBE_ROOT) for sign in (1, -1)
)
# A fixed price for naming a feature, so that the choice of monomials can be shared between fits.
TYPICAL_FEATURE_PRICE = 3.0
# A fit asks for a few lists of exponents, and fits to similar columns ask for the same ones.
CACHED_LISTS = 32


class Library(NamedTuple):
    """Monomials with their values on a sample, and their prices."""

    monomials: list[Monomial]
    values: Float[np.ndarray, "monomials rows"]
    squares: Float[np.ndarray, "monomials rows"]  # of the values, which every ranking needs
    prices: Float[np.ndarray, "monomials"]

    def up_to(self, degree: int | None) -> Library:
        """The monomials of a polynomial of this degree, or all of them for None."""
        if degree is None:
            return self
        exponents = np.array(self.monomials, int)
        whole = ((exponents >= 0) & (exponents % FIRST_POWER == 0)).all(1)
        index = np.flatnonzero(whole & (exponents.sum(1) <= degree * FIRST_POWER))
        return Library(
            monomials=[self.monomials[i] for i in index],
            values=self.values[index],
            squares=self.squares[index],
            prices=self.prices[index],
        )


def library_of(sample: Sample, exponents: Exponents) -> Library:
    values = sample.values(exponents)
    return Library(
        monomials=as_monomials(exponents),
        values=values,
        squares=values**2,
        prices=sample.prices.of_monomials(exponents),
    )


def term_exponents(sample: Sample) -> Exponents:
    """Monomials that may multiply a weight. They take no root of a feature that changes sign."""
    choices = []
    for feature in sample.features.items:
        powers = WHOLE_POWERS if feature.signed else WHOLE_POWERS + ROOTS
        choices.append(tuple(power for power in powers if power > 0 or feature.positive))
    return _simplest(tuple(choices), LIBRARY_SIZE)


def block_exponents(
    sample: Sample, divisors: Iterable[bool], count: int = LIBRARY_SIZE
) -> Exponents:
    """Whole powers that are never negative in value, and divide only by the marked features."""
    choices = []
    for signed, may_divide in zip(sample.signed, divisors, strict=True):
        powers = [power for power in WHOLE_POWERS if not signed or power % SQUARE == 0]
        choices.append(tuple(power for power in powers if power > 0 or may_divide))
    return _simplest(tuple(choices), count)


@lru_cache(maxsize=CACHED_LISTS)
def _simplest(choices: tuple[tuple[int, ...], ...], count: int) -> Exponents:
    """At most `count` monomials, the cheapest first, given each feature's possible powers."""
    exponents, prices = np.zeros((1, 0), int), np.zeros(1)
    # Prices only rise with each further feature, so the dearest can be dropped along the way.
    for powers in choices:
        options = np.array([0, *powers])
        extra = [exponent_price(int(e)) + TYPICAL_FEATURE_PRICE * (e != 0) for e in options]
        prices = np.add.outer(prices, extra).ravel()
        exponents = np.column_stack(
            [np.repeat(exponents, len(options), 0), np.tile(options, len(exponents))]
        )
        keep = np.argsort(prices, kind="stable")[: count + 1]
        exponents, prices = exponents[keep], prices[keep]
    # Dropping a whole price level treats all columns alike.
    return exponents[prices < prices[-1]] if len(prices) > count else exponents
