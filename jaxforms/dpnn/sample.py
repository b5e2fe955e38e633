"""The rows that a search sees, with the monomials that it may use and their prices."""

import math
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .features import Features
from .structure import (
    COEFFICIENT_PRICE,
    GROUP_PRICE,
    LINEAR_PRICE,
    ONE,
    POWER_PRICES,
    TERM_PRICE,
    Candidate,
    Draft,
    Monomial,
    exponent_price,
)

LIBRARY_SIZE = 1500
NEURON_COUNT = 5000
# A mean square residual that only rounding explains.
EXACT = 1e-25
MAX_PARAMETERS = 24
# Where y reaches zero, relative noise is taken to level off at this share of y's size.
NOISE_KNEE = 0.02

WHOLE = tuple(ONE * p for p in (1, -1, 2, -2, 3, -3, 4, -4))
ROOTS = (3, -3, 9, -9, 4, -4, 2, -2)


class Library(NamedTuple):
    """Monomials, their values (monomials, rows), the squares of those, and their prices."""

    monomials: list[Monomial]
    values: np.ndarray
    squares: np.ndarray
    prices: np.ndarray

    def up_to(self, degree: int | None) -> "Library":
        """The monomials of a polynomial of this degree, or all of them for None."""
        if degree is None:
            return self
        exponents = np.array(self.monomials, int)
        whole = ((exponents >= 0) & (exponents % ONE == 0)).all(1)
        index = np.flatnonzero(whole & (exponents.sum(1) <= degree * ONE))
        return Library([self.monomials[i] for i in index], *(a[index] for a in self[1:]))


class SimpleNeurons(NamedTuple):
    """A library of neurons m (u + c v)^p, with monomials m, u and v. The first have p = 0."""

    tops: list[Monomial]
    binomials: list[tuple[dict[Monomial, float], int]]
    parts: np.ndarray  # (neurons, 2): the index of the top and of the binomial
    values: np.ndarray
    squares: np.ndarray
    prices: np.ndarray

    def added(self, draft: Draft, index: int) -> Draft:
        """`draft` with one of these neurons as a further term."""
        top, binomial = self.parts[index]
        block, power = self.binomials[binomial]
        shapes = [set(present) for present in draft.blocks]
        place = shapes.index(set(block)) if set(block) in shapes else len(shapes)
        if place == len(shapes):
            draft = draft.with_block(place, block)
        return draft.with_term(len(draft.terms), (self.tops[top], {place: power}))


@lru_cache(maxsize=32)
def _simplest(choices: tuple[tuple[int, ...], ...], count: int) -> np.ndarray:
    """The exponents of at most `count` simplest monomials, given the choices per feature."""
    exponents, prices = np.zeros((1, 0), int), np.zeros(1)
    for choice in choices:
        options = np.array([0, *choice])
        extra = [exponent_price(int(e)) + 3.0 * (e != 0) for e in options]
        prices = np.add.outer(prices, extra).ravel()
        exponents = np.column_stack(
            [np.repeat(exponents, len(options), 0), np.tile(options, len(exponents))]
        )
        keep = np.argsort(prices, kind="stable")[: count + 1]
        exponents, prices = exponents[keep], prices[keep]
    # Dropping a whole price level treats all columns alike.
    return exponents[prices < prices[-1]] if len(prices) > count else exponents


class Sample:
    """Scaled data, with y of size one, and all that a search computes from them once."""

    def __init__(self, features: Features, X: np.ndarray, y: np.ndarray) -> None:
        self.features, self.y, self.rows = features, y, len(y)
        self.signed = np.array([feature.signed for feature in features.items], bool)
        self.raw, floored = np.split(features.nodes(X)[1:], 2)
        self.logs = np.log(floored)
        self.one: Monomial = (0,) * len(features)
        self.distinct = len(np.unique(X, axis=0))
        # With fewer rows to spare, a search over this many laws finds exact fits to noise.
        self.most_parameters = min(max(2 * self.distinct // 3, 1), MAX_PARAMETERS)
        self.knee = 0.0 if (y > 0).all() or (y < 0).all() else NOISE_KNEE
        # Indexed by `Candidate.relative`.
        self.row_weights = np.stack([np.ones_like(y), 1 / self.relative_noise(y)])
        # Naming one variable among many is information, so it has a price.
        self._feature_prices = [
            2.7 * math.log(len(features)) + 2.0 * (f.offset != 0) for f in features.items
        ]
        units = ONE * np.eye(len(features), dtype=int)[[not f.offset for f in features.items]]
        self._linear = {self.one, *map(tuple, units.tolist())}
        # What there is to explain: y's mean square, unless that is nearly all a constant offset.
        self.signal = min(1.0, 10 * float(np.var(y)) + EXACT)
        self._values: dict[Monomial, np.ndarray] = {}
        self._prices: dict[tuple[Monomial, bool], float] = {}

    def relative_noise(self, y: np.ndarray) -> np.ndarray:
        return np.maximum(np.hypot(y, self.knee), 1e-30)

    def table(self, exponents: np.ndarray) -> np.ndarray:
        """The values (monomials, rows) of the monomials whose exponents are given as rows."""
        odd = self.signed & (exponents % (2 * ONE) == ONE)
        flips = odd.astype(float) @ (self.raw < 0)
        return np.exp(exponents / ONE @ self.logs) * (1 - 2 * (flips % 2))

    def value(self, monomial: Monomial) -> np.ndarray:
        if monomial not in self._values:
            self._values[monomial] = self.table(np.array([monomial], int))[0]
        return self._values[monomial]

    def monomial_price(self, monomial: Monomial, in_block: bool) -> float:
        """Infinite for a monomial that could make a pole, or a negative base for a root."""
        if (monomial, in_block) not in self._prices:
            price = COEFFICIENT_PRICE
            for e, feature, extra in zip(
                monomial, self.features.items, self._feature_prices, strict=True
            ):
                if e:
                    step = ONE * (1 + in_block) if feature.signed else ONE if in_block else 1
                    allowed = e % step == 0 and (e > 0 or feature.positive)
                    price += extra + exponent_price(e) if allowed else math.inf
            self._prices[monomial, in_block] = price
        return self._prices[monomial, in_block]

    def price(self, candidate: Candidate) -> float:
        """The penalty for a candidate's parameters (BIC, corrected for few rows) and structure."""
        k, n = candidate.size, self.rows
        if k > self.most_parameters:
            return math.inf
        price = k * math.log(n) + 2 * k * (k + 1) / max(n - k - 1, 1)
        if k > 1 and not candidate.blocks and all(m in self._linear for m, _ in candidate.weights):
            return price + LINEAR_PRICE + 2 * math.log(math.comb(len(self._linear), k))
        price += sum([self.monomial_price(monomial, False) for monomial, _ in candidate.weights])
        for block in candidate.blocks:
            price += sum([self.monomial_price(m, True) for m in block]) - COEFFICIENT_PRICE
        for raised in {raised for _, raised in candidate.weights}:
            price += GROUP_PRICE + sum([POWER_PRICES[power] for _, power in raised])
        return price + TERM_PRICE * len(candidate.weights)

    def admits(self, candidate: Candidate) -> bool:
        """With more parameters than half its distinct rows, only an exact fit is believed."""
        return 2 * candidate.size <= max(self.distinct, 2) or candidate.error < EXACT

    def library(self, exponents: np.ndarray) -> Library:
        values = self.table(exponents)
        prices = np.full(len(exponents), COEFFICIENT_PRICE) + (exponents != 0) @ np.array(
            self._feature_prices
        )
        for exponent in np.unique(exponents):
            prices += exponent_price(exponent) * (exponents == exponent).sum(1)
        return Library(list(map(tuple, exponents.tolist())), values, values**2, prices)

    @cached_property
    def term_library(self) -> Library:
        """Monomials that may multiply a weight."""
        choices = tuple(
            tuple(e for e in (WHOLE if f.signed else WHOLE + ROOTS) if e > 0 or f.positive)
            for f in self.features.items
        )
        return self.library(_simplest(choices, LIBRARY_SIZE))

    def block_exponents(self, divisible: Iterable[bool], count: int = LIBRARY_SIZE) -> np.ndarray:
        """Whole powers that are never negative in value, and divide only by `divisible` ones."""
        choices = tuple(
            tuple(e for e in WHOLE if (e > 0 or divide) and not (signed and e % (2 * ONE)))
            for signed, divide in zip(self.signed, divisible, strict=True)
        )
        return _simplest(choices, count)

    @cached_property
    def block_library(self) -> Library:
        """Monomials that may join a block."""
        return self.library(self.block_exponents([f.positive for f in self.features.items]))

    @cached_property
    def bend_library(self) -> tuple[Library, list[float]]:
        """The steps m / (m + c) for the monomials of a block, and each c, the median of m."""
        monomials, values, _, prices = self.block_library
        middles = np.median(values, axis=1, keepdims=True)
        steps = values / (values + middles)
        return Library(monomials, steps, steps**2, prices), middles[:, 0].tolist()

    @cached_property
    def step_library(self) -> Library:
        """Single features to a small power, free of charge, to multiply a term by."""
        unit = np.eye(len(self.features), dtype=int)
        library = self.library(np.concatenate([unit * e for e in (6, -6, 3, -3)]))
        return library._replace(prices=np.zeros_like(library.prices))

    @cached_property
    def simple_neurons(self) -> SimpleNeurons:
        tops, parts = self.term_library.up_to(2), self.block_library.up_to(2)
        binomials, factors, prices = [({self.one: 1.0}, 0)], [np.ones(self.rows)], [0.0]
        pairs = [
            (parts.prices[i] + parts.prices[j] - COEFFICIENT_PRICE, i, j)
            for i, j in combinations(np.argsort(parts.prices, kind="stable")[:40], 2)
            if not any(map(min, parts.monomials[i], parts.monomials[j]))
        ]
        for price, i, j in sorted(pairs)[:150]:
            u, v = parts.values[i], parts.values[j]
            for c in u.mean() / v.mean() * np.array([0.25, 1.0, 4.0]):
                for power in (-ONE, 3, 4):
                    binomials.append(({parts.monomials[i]: 1.0, parts.monomials[j]: c}, power))
                    factors.append((u + c * v) ** (power / ONE))
                    prices.append(price + POWER_PRICES[power] + math.log(self.rows))
        table = np.add.outer(tops.prices, prices)
        # Neurons that read a feature above and below, such as u v / (u + v), are the likelier.
        below = np.array([np.any(list(block), 0) for block, _ in binomials], float)
        rank = table - 3.0 * (np.array(tops.monomials, bool) @ below.T)
        cheapest = np.argsort(rank, axis=None, kind="stable")[:NEURON_COUNT]
        top, binomial = np.unravel_index(cheapest, table.shape)
        values = tops.values[top] * np.array(factors)[binomial]
        return SimpleNeurons(
            tops.monomials,
            binomials,
            np.column_stack([top, binomial]),
            values,
            values**2,
            table[top, binomial],
        )
