r"""What the search varies: sums of neurons whose blocks are multiplied out.

A candidate is

.. math:: y = \sum_t w_t\, m_t(z) \prod_f P_f(z)^{p_{tf}}, \qquad P_f = \sum_i c_{fi}\, m_{fi}(z)

with monomials m and positive c. Each summand is a *term*, and each P a *block*. The monomial m_t
gathers those blocks of a neuron that have a single coefficient.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxforms.dpnn._search.monomials import RECIPROCAL, Monomial, times

# A law with more polynomials is no longer readable, and a few dozen rows do not settle it.
MAX_BLOCKS = 3
# An edit leaves most blocks as they were, so a search factors the same ones again and again.
CACHED_BLOCKS = 1 << 14

Block = tuple[Monomial, ...]
Term = tuple[Monomial, tuple[tuple[Block, int], ...]]  # a monomial, and blocks with their powers

DraftBlock = dict[Monomial, float]  # the coefficient of each monomial
DraftTerm = tuple[Monomial, dict[int, int]]  # a monomial, and the power of each block by its index


@dataclass(eq=False)
class Candidate:
    """A structure with its coefficients and, once it is refined, its score."""

    weights: dict[Term, float]
    blocks: dict[Block, tuple[float, ...]]
    relative: bool  # whether the noise is taken to grow with y
    score: float = math.inf  # lower is better
    error: float = math.inf  # mean square of the residuals, in units of y's size

    @property
    def structure(self) -> frozenset[Term]:
        """What is equal for two candidates that differ only in their numbers."""
        return frozenset(self.weights)

    @property
    def size(self) -> int:
        """The free parameters. A block's overall factor is not one: the weights absorb it."""
        return len(self.weights) + sum(len(block) - 1 for block in self.blocks)

    @property
    def slots(self) -> int:
        """How many `values` there are."""
        return self.size + len(self.blocks)

    @property
    def features_read(self) -> Bool[np.ndarray, "features"]:
        in_terms = [monomial for monomial, _ in self.weights]
        in_blocks = [monomial for block in self.blocks for monomial in block]
        return np.any(in_terms + in_blocks, axis=0)

    @property
    def values(self) -> list[float]:
        """The weights, then the coefficients of the blocks."""
        return [*self.weights.values(), *(c for block in self.blocks.values() for c in block)]

    def with_values(self, values: Iterable[float]) -> Candidate:
        """The same structure with other `values`, and no score yet."""
        stream = iter(values)
        weights = {term: next(stream) for term in self.weights}
        blocks = {block: tuple([next(stream) for _ in block]) for block in self.blocks}
        return Candidate(weights=weights, blocks=blocks, relative=self.relative)

    def draft(self) -> Draft:
        index = {block: f for f, block in enumerate(self.blocks)}
        terms = [
            (monomial, {index[block]: power for block, power in raised})
            for monomial, raised in self.weights
        ]
        blocks = [dict(zip(block, values, strict=True)) for block, values in self.blocks.items()]
        return Draft(terms=terms, blocks=blocks, relative=self.relative)


@dataclass
class Draft:
    """A structure that is easy to edit. It has no weights, since a fit solves for those at once."""

    terms: list[DraftTerm]
    blocks: list[DraftBlock]
    relative: bool

    def with_terms(self, terms: list[DraftTerm]) -> Draft:
        return Draft(terms=terms, blocks=self.blocks, relative=self.relative)

    def with_term(self, index: int, term: DraftTerm) -> Draft:
        """A copy with the term at `index` replaced; one past the end appends."""
        return self.with_terms([*self.terms[:index], term, *self.terms[index + 1 :]])

    def without_term(self, index: int) -> Draft:
        return self.with_terms([*self.terms[:index], *self.terms[index + 1 :]])

    def with_block(self, index: int, block: DraftBlock) -> Draft:
        """A copy with the block at `index` replaced; one past the end appends."""
        blocks = [*self.blocks[:index], block, *self.blocks[index + 1 :]]
        return Draft(terms=self.terms, blocks=blocks, relative=self.relative)

    def with_power(self, block: int, power: int, terms: Iterable[int]) -> Draft:
        """A copy in which `terms` raise a block to `power`."""
        edited = list(self.terms)
        for t in terms:
            monomial, powers = edited[t]
            edited[t] = (monomial, {**powers, block: power})
        return self.with_terms(edited)

    def terms_with(self, block: int) -> list[int]:
        """The indices of the terms that hold a block."""
        return [t for t, (_, powers) in enumerate(self.terms) if block in powers]

    def standard_form(self) -> Candidate | None:
        """The one standard way to write this structure, or None if it is no law of the model.

        Factors common to a block move out to the terms, so blocks are true polynomials. Their
        monomials are sorted, and their coefficients add up to one.
        """
        factored = [_factor(tuple(block)) for block in self.blocks]
        weights: dict[Term, float] = {}
        index_of: dict[Block, int] = {}
        for monomial, powers in self.terms:
            raised = []
            for f, power in powers.items():
                common, block, _ = factored[f]
                if any(common):
                    monomial = times(monomial, common, power)
                if power and len(block) > 1:
                    # A block is known by its monomials, so no two can have the same ones.
                    if index_of.setdefault(block, f) != f:
                        return None
                    raised.append((block, power))
            weights[monomial, tuple(sorted(raised))] = 0.0
        if not weights or len(index_of) > MAX_BLOCKS:
            return None
        blocks = {}
        for block, f in index_of.items():
            values = list(self.blocks[f].values())
            total = sum(values)
            blocks[block] = tuple([values[i] / total for i in factored[f].order])
        return Candidate(weights=weights, blocks=blocks, relative=self.relative)


class _Factored(NamedTuple):
    """A block as a common factor times sorted monomials."""

    common: Monomial
    block: Block
    order: Sequence[int]  # where each of those monomials stood before


@lru_cache(maxsize=CACHED_BLOCKS)
def _factor(monomials: Block) -> _Factored:
    common = tuple(map(min, zip(*monomials, strict=True)))
    order = sorted(range(len(monomials)), key=monomials.__getitem__)
    block = tuple(times(monomials[i], common, RECIPROCAL) for i in order)
    return _Factored(common=common, block=block, order=order)
