"""The neighbours of a candidate: the edits that its linearisation finds most promising."""

from collections.abc import Iterator

import numpy as np

from .refine import free_slots, linearise, pack
from .sample import Library, Sample, SimpleNeurons
from .structure import ONE, POWER_PRICES, Candidate, Draft, Monomial, times
from .subsets import INDEPENDENT


def simplifications(candidate: Candidate) -> Iterator[Draft]:
    """The candidate with one part left out, or under the other model of the noise."""
    draft = candidate.draft()
    for t, (top, powers) in enumerate(draft.terms):
        yield draft.with_term(t)
        for f, power in powers.items():
            yield draft.with_power(f, 0, [t])
            # In (u w + v w) / (u + v), the denominator cancels.
            for part in draft.blocks[f] if power == -ONE and len(draft.terms) > 1 else ():
                if any(part) and min(quotient := times(top, part, -ONE)) >= 0:
                    yield draft.with_term(t, (quotient, {**powers, f: 0}))
    for f, block in enumerate(draft.blocks):
        for monomial in block:
            yield draft.with_block(f, {m: c for m, c in block.items() if m != monomial})
    yield Draft(draft.terms, draft.blocks, not draft.relative)


class _Neighbours:
    """Ranks edits by the residual that is left once every present parameter has adjusted."""

    def __init__(self, sample: Sample, candidate: Candidate, count: int) -> None:
        self.sample, self.count, self.draft = sample, count, candidate.draft()
        batch, values = pack(sample, [candidate])
        prediction, by_slot, by_block = linearise(batch, values)
        weights = batch.row_weights[0]
        self.residual = (sample.y - prediction[0]) * weights
        self.by_slot, self.by_block = by_slot[0] * weights, by_block[0] * weights
        self.shares = self.by_slot * values[0, :, None]
        self.bases = batch.members[0] * values[0] @ batch.monomials[0]
        self.free = free_slots(batch, values)
        self.basis = self._basis(self.free)

    def _basis(self, slots: np.ndarray) -> np.ndarray:
        return np.linalg.qr(self.by_slot[slots].T)[0]

    def _rank(
        self,
        library: Library | SimpleNeurons,
        factor: np.ndarray,
        without: int | None = None,
        sign: int = 0,
    ) -> list[tuple[int, float]]:
        """The best columns `factor` * library to add, or to put in place of slot `without`."""
        basis, residual = self.basis, self.residual
        if without is not None:
            basis = self._basis(self.free & (np.arange(len(self.free)) != without))
            residual = residual + self.shares[without]
        residual = residual - basis @ (residual @ basis)
        inner = library.values @ (np.column_stack([residual, basis]) * factor[:, None])
        length = library.squares @ factor**2
        left = length - np.einsum("ij,ij->i", inner[:, 1:], inner[:, 1:])
        slope, rss = inner[:, 0] / left, residual @ residual
        score = self.sample.rows * np.log(np.maximum(1 - slope * inner[:, 0] / rss, 1e-14))
        score += library.prices
        useful = np.flatnonzero((left > INDEPENDENT * length) & (slope * sign >= 0))
        if len(useful) > self.count:
            useful = useful[np.argpartition(score[useful], self.count)[: self.count]]
        return list(zip(useful.tolist(), slope[useful].tolist(), strict=True))

    def _factor(self, powers: dict[int, int]) -> np.ndarray:
        factor = self.sample.row_weights[int(self.draft.relative)]
        for f, power in powers.items():
            factor = factor * self.bases[f] ** (power / ONE)
        return factor

    def _groups(self) -> list[list[int]]:
        """Sets of terms that an edit treats alike: each alone, those of a block, and all."""
        terms = range(len(self.draft.terms))
        groups = [[t] for t in terms] + [list(terms)]
        for f in range(len(self.draft.blocks)):
            groups.append([t for t in terms if f in self.draft.terms[t][1]])
        return [group for i, group in enumerate(groups) if group not in groups[:i]]

    def terms(self) -> Iterator[Draft]:
        """A new term, alone or over present blocks, or a new monomial for a present term."""
        draft, library = self.draft, self.sample.term_library
        patterns = dict.fromkeys([(), *(tuple(powers.items()) for _, powers in draft.terms)])
        for powers in map(dict, patterns):
            for i, _ in self._rank(library, self._factor(powers)):
                yield draft.with_term(len(draft.terms), (library.monomials[i], powers))
        for t, (_, powers) in enumerate(draft.terms):
            for i, _ in self._rank(library, self._factor(powers), without=t):
                yield draft.with_term(t, (library.monomials[i], powers))

    def neurons(self) -> Iterator[Draft]:
        """A term with a new block of its own, beside the others or in place of one."""
        draft, library = self.draft, self.sample.simple_neurons
        for t in [None, *range(len(draft.terms))]:
            rest = draft if t is None else draft.with_term(t)
            for i, _ in self._rank(library, self._factor({}), without=t):
                yield library.added(rest, i)

    def coefficients(self) -> Iterator[Draft]:
        """A further monomial in a block, or one in place of another."""
        draft, library = self.draft, self.sample.block_library
        slot = len(draft.terms)
        for f, block in enumerate(draft.blocks):
            for old in [None, *block]:
                rest = {m: c for m, c in block.items() if m != old}
                without = None if old is None else slot
                slot += old is not None
                for i, slope in self._rank(library, self.by_block[f], without, sign=1):
                    # The linearisation holds only while the newcomer does not swamp the block.
                    most = 1 / np.mean(library.values[i] / self.bases[f])
                    yield draft.with_block(f, {**rest, library.monomials[i]: min(slope, most)})

    def blocks(self) -> Iterator[Draft]:
        """A new block 1 + c m on some terms, with its bend in the middle of the data."""
        draft, (library, middles) = self.draft, self.sample.bend_library
        new = len(draft.blocks)
        for group in self._groups():
            share = self.shares[group].sum(0)
            for i, slope in self._rank(library, share):
                grown = draft.with_block(
                    new, {self.sample.one: middles[i], library.monomials[i]: 1}
                )
                for power in (3, ONE) if slope > 0 else (-ONE, -3):
                    yield grown.with_power(new, power, group)

    def exponents(self) -> Iterator[Draft]:
        """One exponent of some terms, or of one monomial of a block, a step up or down."""
        draft, library = self.draft, self.sample.step_library
        for group in self._groups():
            share = self.shares[group].sum(0)
            for i, _ in self._rank(library, share, group[0] if len(group) == 1 else None):
                terms = [
                    (times(m, library.monomials[i]) if t in group else m, powers)
                    for t, (m, powers) in enumerate(draft.terms)
                ]
                yield Draft(terms, draft.blocks, draft.relative)

    def powers(self) -> Iterator[Draft]:
        """A block under another power, or on a term that lacked it."""
        draft = self.draft
        for f, block in enumerate(draft.blocks):
            users = [t for t, (_, powers) in enumerate(draft.terms) if f in powers]
            present = draft.terms[users[0]][1][f]
            for power in POWER_PRICES:
                if power * present > 0:
                    yield draft.with_power(f, power, users)
            for t in set(range(len(draft.terms))) - set(users):
                yield draft.with_power(f, present, [t])
            if present == ONE:
                yield _multiplied_out(draft, f, list(block))


def _multiplied_out(draft: Draft, block: int, monomials: list[Monomial]) -> Draft:
    """The terms that hold a block to the first power, split into one term per monomial."""
    terms = []
    for monomial, powers in draft.terms:
        if powers.get(block) == ONE:
            terms += [(times(monomial, m), {**powers, block: 0}) for m in monomials]
        else:
            terms.append((monomial, powers))
    return Draft(terms, draft.blocks, draft.relative)


def neighbours(sample: Sample, candidate: Candidate, count: int) -> Iterator[Draft]:
    """The best `count` edits of each kind at each place, and every simplification."""
    yield from simplifications(candidate)
    around = _Neighbours(sample, candidate, count)
    for kind in (
        around.terms,
        around.neurons,
        around.coefficients,
        around.blocks,
        around.exponents,
        around.powers,
    ):
        yield from kind()
