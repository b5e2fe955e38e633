"""Sparse linear regression by a wide beam of orthogonal least squares.

The beam holds the best subsets of one size. Each round extends every one of them by every column,
estimates all those fits with one matrix product, and solves only the most promising exactly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxforms.dpnn._data.types import PerRow
from jaxforms.dpnn._search.sample import EXACT

# A column that keeps less of its squared length after projection adds nothing new.
INDEPENDENT = 1e-13
# An estimate of the RSS is a difference, so below this share of the old RSS it is only rounding.
LEAST_RSS_SHARE = 1e-14
# Extensions solved for each place in the beam, since many are duplicates or have a wrong sign.
PROPOSALS_PER_PLACE = 5
# A coefficient under this share of the target's length is rounding, and its column is left out.
NEGLIGIBLE = 1e-9
# Subsets stop growing after this many sizes that score worse than a smaller one.
PATIENCE = 3

Subset = list[tuple[int, float]]  # columns and their coefficients


class _Beam(NamedTuple):
    """Subsets of one size, each with its least-squares fit, the best first."""

    chosen: Int[np.ndarray, "subsets size"]
    coefficients: Float[np.ndarray, "subsets size"]  # of the columns scaled to length one
    basis: Float[np.ndarray, "subsets size rows"]  # orthonormal, and spans the chosen columns
    residual: Float[np.ndarray, "subsets rows"]
    outside: Float[np.ndarray, "subsets columns"]  # each column's squared length outside that span
    scores: Float[np.ndarray, "subsets"]
    exact: bool  # whether the best leaves only rounding


class Regression:
    """The problem of fitting `target` by few `columns`, judged by n ln(RSS) plus their prices.

    `positive` marks the columns that need a positive coefficient.
    """

    def __init__(
        self,
        columns: Float[np.ndarray, "columns rows"],
        target: PerRow,
        prices: Float[np.ndarray, "columns"],
        positive: Bool[np.ndarray, "columns"] | bool = False,
    ) -> None:
        self._target, self._rows = target, len(target)
        self._lengths = np.linalg.norm(columns, axis=1)
        self._usable = np.isfinite(self._lengths) & (self._lengths > 0)
        self._unit = np.where(self._usable[:, None], columns / self._lengths[:, None], 0.0)
        self._positive = np.broadcast_to(positive, len(columns))
        # Each column also pays for its coefficient, as in the Bayesian information criterion.
        self._prices = prices + np.log(self._rows)
        # A price as a factor on the RSS spares a logarithm for each pair of subset and column.
        self._price_factors = np.exp(self._prices / self._rows)
        self._exact_rss = EXACT * (target @ target)

    def best_subsets(
        self, *, depth: int, width: int, kept: int, patience: float = PATIENCE
    ) -> Iterator[Subset]:
        """The `kept` best subsets of 1, 2, ... `depth` columns, from a beam of `width` subsets."""
        beam, best_score, waited = self._empty_beam(), np.inf, 0
        for _ in range(min(depth, self._rows - 1)):
            grown = self._grow(beam, width)
            if grown is None:
                return
            beam = grown
            yield from self._leaders(beam, kept)
            if beam.scores[0] < best_score:
                best_score, waited = beam.scores[0], 0
            else:
                waited += 1
            if beam.exact or waited == patience:
                return

    def _empty_beam(self) -> _Beam:
        return _Beam(
            chosen=np.zeros((1, 0), int),
            coefficients=np.zeros((1, 0)),
            basis=np.zeros((1, 0, self._rows)),
            residual=self._target[None],
            outside=self._usable[None].astype(float),
            scores=np.full(1, np.inf),
            exact=False,
        )

    def _propose(
        self, beam: _Beam, count: int
    ) -> tuple[Int[np.ndarray, "proposals"], Int[np.ndarray, "proposals size+1"]]:
        """The most promising distinct extensions: their parents in the beam, and their columns."""
        overlap = beam.residual @ self._unit.T
        overlap *= (beam.outside > INDEPENDENT) & ((overlap > 0) | ~self._positive)
        rss = (beam.residual**2).sum(1, keepdims=True)
        # A further column lowers the RSS by its squared overlap over its squared length outside.
        cost = np.maximum(
            rss - overlap**2 / np.maximum(beam.outside, INDEPENDENT), LEAST_RSS_SHARE * rss
        )
        cost *= self._price_factors
        cost *= self._price_factors[beam.chosen].prod(1, keepdims=True)
        cost[overlap == 0] = np.inf

        cheapest = np.argpartition(cost.ravel(), min(count, cost.size - 1))[:count]
        cheapest = cheapest[np.isfinite(cost.ravel()[cheapest])]
        parents, new_columns = np.divmod(cheapest, len(self._unit))
        chosen = np.column_stack([beam.chosen[parents], new_columns])
        distinct = np.unique(np.sort(chosen, 1), axis=0, return_index=True)[1]
        return parents[distinct], chosen[distinct]

    def _grow(self, beam: _Beam, width: int) -> _Beam | None:
        """The beam of the next size, or None if no subset can be extended."""
        parents, chosen = self._propose(beam, PROPOSALS_PER_PLACE * width)
        if not len(chosen):
            return None
        earlier = beam.basis[parents]
        direction = _orthonormalised(self._unit[chosen[:, -1]], earlier)
        basis = np.concatenate([earlier, direction[:, None]], 1)
        along = basis @ self._target
        residual = self._target - (along[:, None] @ basis)[:, 0]
        coefficients = np.linalg.solve(basis @ self._unit[chosen].mT, along[..., None])[..., 0]

        rss = (residual**2).sum(1)
        scores = self._rows * np.log(rss + self._exact_rss) + self._prices[chosen].sum(1)
        # In an exact fit the needless columns have coefficients at rounding level, of any sign.
        valid = ((coefficients > 0) | ~self._positive[chosen]).all(1) | (rss < self._exact_rss)
        keep = np.flatnonzero(valid)[np.argsort(scores[valid], kind="stable")[:width]]
        if not len(keep):
            return None
        return _Beam(
            chosen=chosen[keep],
            coefficients=coefficients[keep],
            basis=basis[keep],
            residual=residual[keep],
            outside=beam.outside[parents[keep]] - (direction[keep] @ self._unit.T) ** 2,
            scores=scores[keep],
            exact=rss[keep[0]] < self._exact_rss,
        )

    def _leaders(self, beam: _Beam, count: int) -> Iterator[Subset]:
        """The best subsets of a beam, with coefficients for the columns as they were given."""
        chosen, coefficients = beam.chosen[:count], beam.coefficients[:count]
        needed = abs(coefficients) > NEGLIGIBLE * np.linalg.norm(self._target)
        coefficients = coefficients * needed / self._lengths[chosen]
        for columns, values in zip(chosen.tolist(), coefficients.tolist(), strict=True):
            yield [(column, value) for column, value in zip(columns, values, strict=True) if value]


def _orthonormalised(
    vectors: Float[np.ndarray, "subsets rows"], basis: Float[np.ndarray, "subsets size rows"]
) -> Float[np.ndarray, "subsets rows"]:
    # One pass of Gram-Schmidt leaves a nearly dependent vector far from orthogonal.
    for _ in range(2):
        vectors = vectors - ((basis @ vectors[..., None]).mT @ basis)[:, 0]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
