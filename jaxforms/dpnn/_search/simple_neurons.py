"""A library of the neurons m (u + c v)^p, with monomials m, u and v and a few values of c.

With c fixed such a neuron is one column of a linear regression, so thousands can be tried at once.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxforms.dpnn._data.types import PerRow
from jaxforms.dpnn._search.candidate import Draft, DraftBlock
from jaxforms.dpnn._search.library import Library
from jaxforms.dpnn._search.monomials import (
    FIRST_POWER,
    RECIPROCAL,
    SQUARE_ROOT,
    TWO_THIRDS,
    Monomial,
)
from jaxforms.dpnn._search.prices import COEFFICIENT_PRICE, POWER_PRICES
from jaxforms.dpnn._search.sample import Sample

# The paper's blocks are at most quadratic, and so are m, u and v.
MAX_DEGREE = 2
# The combinations multiply, so only the cheapest monomials, pairs and neurons are kept.
MONOMIAL_COUNT, PAIR_COUNT, NEURON_COUNT = 40, 150, 5000
# The ratios of the means of c v and u. From the nearest of them, a fit finds the true c.
BALANCES = np.array([0.25, 1.0, 4.0])
# A denominator, and the two roots of the paper's neurons.
POWERS = (RECIPROCAL, SQUARE_ROOT, TWO_THIRDS)
# Neurons that read a feature both in m and in the binomial, such as u v / (u + v), are likelier.
# Each such feature moves them this far ahead when the cheapest are chosen.
SHARED_FEATURE_BONUS = 3.0


class _Binomial(NamedTuple):
    """The factor (u + c v)^p."""

    block: DraftBlock
    power: int
    values: PerRow
    price: float


class SimpleNeurons(NamedTuple):
    """Neurons with their values on a sample, and their prices. Those with p = 0 are monomials."""

    monomials: list[Monomial]
    binomials: list[_Binomial]
    monomial_index: Int[np.ndarray, "neurons"]
    binomial_index: Int[np.ndarray, "neurons"]
    values: Float[np.ndarray, "neurons rows"]
    squares: Float[np.ndarray, "neurons rows"]
    prices: Float[np.ndarray, "neurons"]

    def added_to(self, draft: Draft, index: int) -> Draft:
        """`draft` with one of these neurons as a further term. It shares a block that is there."""
        monomial = self.monomials[self.monomial_index[index]]
        binomial = self.binomials[self.binomial_index[index]]
        present, wanted = [set(block) for block in draft.blocks], set(binomial.block)
        if wanted in present:
            place = present.index(wanted)
        else:
            place = len(present)
            draft = draft.with_block(place, binomial.block)
        return draft.with_term(len(draft.terms), (monomial, {place: binomial.power}))


def simple_neurons(sample: Sample, for_terms: Library, for_blocks: Library) -> SimpleNeurons:
    """The likeliest neurons, with m from one library and u and v from the other."""
    fronts = for_terms.up_to(MAX_DEGREE)
    binomials = list(_binomials(sample, for_blocks.up_to(MAX_DEGREE)))
    prices = np.add.outer(fronts.prices, [binomial.price for binomial in binomials])

    read_by_binomial = np.array([np.any(list(each.block), 0) for each in binomials], float)
    shared_features = np.array(fronts.monomials, bool) @ read_by_binomial.T
    rank = prices - SHARED_FEATURE_BONUS * shared_features
    cheapest = np.argsort(rank, axis=None, kind="stable")[:NEURON_COUNT]
    front, binomial = np.unravel_index(cheapest, prices.shape)

    values = fronts.values[front] * np.array([each.values for each in binomials])[binomial]
    return SimpleNeurons(
        monomials=fronts.monomials,
        binomials=binomials,
        monomial_index=front,
        binomial_index=binomial,
        values=values,
        squares=values**2,
        prices=prices[front, binomial],
    )


def _binomials(sample: Sample, parts: Library) -> Iterator[_Binomial]:
    """First the factor one, then the cheapest pairs of `parts` that have no common factor."""
    yield _Binomial(block={sample.constant: 1.0}, power=0, values=np.ones(sample.rows), price=0.0)
    pairs = [
        (parts.prices[i] + parts.prices[j] - COEFFICIENT_PRICE, i, j)
        for i, j in combinations(np.argsort(parts.prices, kind="stable")[:MONOMIAL_COUNT], 2)
        if not any(map(min, parts.monomials[i], parts.monomials[j], strict=True))
    ]
    for price, i, j in sorted(pairs)[:PAIR_COUNT]:
        u, v = parts.values[i], parts.values[j]
        for c in u.mean() / v.mean() * BALANCES:
            for power in POWERS:
                yield _Binomial(
                    block={parts.monomials[i]: 1.0, parts.monomials[j]: c},
                    power=power,
                    values=(u + c * v) ** (power / FIRST_POWER),
                    # The logarithm is the price of c as a further parameter.
                    price=price + POWER_PRICES[power] + math.log(sample.rows),
                )
