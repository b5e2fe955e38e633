r"""What the sparse search varies: sums of neurons whose blocks are multiplied out.

A candidate is

.. math:: y = \sum_t w_t\, m_t(z) \prod_f P_f(z)^{p_{tf}}, \qquad P_f = \sum_i c_{fi}\, m_{fi}(z)

with monomials m and positive c. The monomial m_t gathers those blocks of a neuron that have a
single coefficient. Every exponent is stored in sixths, so that halves and thirds are integers.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

ONE = 6
MAX_EXPONENT = 6 * ONE
MAX_BLOCKS = 3

Monomial = tuple[int, ...]
Block = tuple[Monomial, ...]
Term = tuple[Monomial, tuple[tuple[Block, int], ...]]

# Prices are added to n ln(RSS), so each is about twice the log-odds against its part.
# The powers are a root e, a denominator, or both on the same block.
POWER_PRICES = {-6: 0.0, 3: 1.5, -3: 5.0, 4: 5.0, 6: 4.0, 12: 4.0, -12: 4.5, 9: 8.0, -9: 8.0}
COEFFICIENT_PRICE = 1.0
TERM_PRICE = 3.0
# For each further set of blocks that some terms share.
GROUP_PRICE = 2.0
# A linear law is likely beforehand, so it pays once, and then only for its choice of terms.
LINEAR_PRICE = 12.0


@dataclass(eq=False)
class Candidate:
    """A structure with its coefficients and, once it is refined, its score."""

    weights: dict[Term, float]
    blocks: dict[Block, tuple[float, ...]]
    relative: bool  # whether the noise is taken to grow with y
    score: float = math.inf
    error: float = math.inf  # mean square of the residuals, in units of y's size

    @property
    def shape(self) -> frozenset[Term]:
        return frozenset(self.weights)

    @property
    def size(self) -> int:
        """The free parameters. A block's overall factor is not one: the weights absorb it."""
        return len(self.weights) + sum(len(block) - 1 for block in self.blocks)

    @property
    def reads(self) -> np.ndarray:
        """Which features appear in the law."""
        return np.any([*(m for m, _ in self.weights), *(m for b in self.blocks for m in b)], 0)

    @property
    def values(self) -> list[float]:
        """The weights, then the coefficients of the blocks."""
        return [*self.weights.values(), *(c for block in self.blocks.values() for c in block)]

    def with_values(self, values: Iterable[float]) -> "Candidate":
        stream = iter(values)
        weights = {term: next(stream) for term in self.weights}
        blocks = {block: tuple([next(stream) for _ in block]) for block in self.blocks}
        return Candidate(weights, blocks, self.relative)

    def draft(self) -> "Draft":
        order = {block: f for f, block in enumerate(self.blocks)}
        terms = [(m, {order[block]: p for block, p in raised}) for m, raised in self.weights]
        blocks = [dict(zip(block, c, strict=True)) for block, c in self.blocks.items()]
        return Draft(terms, blocks, self.relative)


@dataclass
class Draft:
    """A structure that is easy to edit: each term maps the index of a block to its power."""

    terms: list[tuple[Monomial, dict[int, int]]]
    blocks: list[dict[Monomial, float]]
    relative: bool

    def with_term(self, index: int, *new: tuple[Monomial, dict[int, int]]) -> "Draft":
        """A copy with the term at `index` replaced by `new`; one past the end appends."""
        terms = [*self.terms[:index], *new, *self.terms[index + 1 :]]
        return Draft(terms, self.blocks, self.relative)

    def with_block(self, index: int, new: dict[Monomial, float]) -> "Draft":
        """The same for a block."""
        blocks = [*self.blocks[:index], new, *self.blocks[index + 1 :]]
        return Draft(self.terms, blocks, self.relative)

    def with_power(self, block: int, power: int, terms: Iterable[int]) -> "Draft":
        """A copy in which `terms` raise a block to `power`."""
        edited = list(self.terms)
        for t in terms:
            edited[t] = (edited[t][0], {**edited[t][1], block: power})
        return Draft(edited, self.blocks, self.relative)

    def tidy(self) -> Candidate | None:
        """The one standard way to write this structure, or None if it is no law of the model.

        Factors common to a block move out to the terms, so blocks are true polynomials.
        """
        factored = [_factor(tuple(block)) for block in self.blocks]
        weights: dict[Term, float] = {}
        owners: dict[Block, int] = {}
        for monomial, powers in self.terms:
            raised = []
            for f, power in powers.items():
                common, block, _ = factored[f]
                if any(common):
                    monomial = times(monomial, common, power)
                if power and len(block) > 1:
                    if owners.setdefault(block, f) != f:
                        return None
                    raised.append((block, power))
            weights[monomial, tuple(sorted(raised))] = 0.0
        if not weights or len(owners) > MAX_BLOCKS:
            return None
        blocks = {}
        for block, f in owners.items():
            values = list(self.blocks[f].values())
            total = sum(values)
            blocks[block] = tuple([values[i] / total for i in factored[f][2]])
        return Candidate(weights, blocks, self.relative)


def times(monomial: Monomial, other: Monomial, power: int = ONE) -> Monomial:
    """`monomial` times `other` to the `power`."""
    return tuple([a + b * power // ONE for a, b in zip(monomial, other, strict=True)])


@lru_cache(maxsize=1 << 14)
def _factor(monomials: Block) -> tuple[Monomial, Block, Sequence[int]]:
    """The common factor, the sorted monomials without it, and the order that sorts them."""
    common = tuple(map(min, zip(*monomials, strict=True)))
    order = sorted(range(len(monomials)), key=monomials.__getitem__)
    return common, tuple(times(monomials[i], common, -ONE) for i in order), order


def exponent_price(exponent: int) -> float:
    """What an exponent costs: least for 1, more if it is large, negative or a root."""
    if exponent == 0:
        return 0.0
    root = {0: 0.0, 3: 4.0, 2: 6.0, 4: 6.0}.get(exponent % ONE, math.inf)
    if abs(exponent) > MAX_EXPONENT:
        return math.inf
    return 1.5 + 3.5 * (math.ceil(abs(exponent) / ONE) - 1) + 1.0 * (exponent < 0) + root
