"""The neighbours of a candidate: the edits that its linearisation finds most promising.

Throughout, t is the index of a term and f that of a block.
"""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float

from jaxforms.dpnn._data.types import PerRow
from jaxforms.dpnn._search.batch import free_slots, linearise, pack
from jaxforms.dpnn._search.candidate import Candidate, Draft, DraftBlock
from jaxforms.dpnn._search.catalogue import Catalogue
from jaxforms.dpnn._search.library import Library
from jaxforms.dpnn._search.monomials import FIRST_POWER, RECIPROCAL, SQUARE_ROOT, Monomial, times
from jaxforms.dpnn._search.prices import POWER_PRICES
from jaxforms.dpnn._search.simple_neurons import SimpleNeurons
from jaxforms.dpnn._search.subsets import INDEPENDENT, LEAST_RSS_SHARE

# The edits of each kind at each place that get a real fit. The linearisation ranks them only
# roughly, so the best alone is not enough.
EDITS_PER_PLACE = 3
# The powers for a new block that should raise its terms, and for one that should lower them.
RISING_POWERS, FALLING_POWERS = (SQUARE_ROOT, FIRST_POWER), (RECIPROCAL, -SQUARE_ROOT)


def neighbours(catalogue: Catalogue, candidate: Candidate) -> Iterator[Draft]:
    """Every simplification, and the best edits of each kind at each place."""
    yield from simplifications(candidate)
    edits = _Edits(catalogue, candidate)
    yield from edits.of_terms()
    yield from edits.new_neurons()
    yield from edits.of_blocks()
    yield from edits.new_blocks()
    yield from edits.of_exponents()
    yield from _other_powers(edits.draft)


def simplifications(candidate: Candidate) -> Iterator[Draft]:
    """The candidate with one part left out, or under the other model of the noise."""
    draft = candidate.draft()
    for t, (_, powers) in enumerate(draft.terms):
        yield draft.without_term(t)
        for f, power in powers.items():
            yield draft.with_power(f, 0, [t])
            if power == RECIPROCAL and len(draft.terms) > 1:
                yield from _cancellations(draft, t, f)
    for f, block in enumerate(draft.blocks):
        for monomial in block:
            yield draft.with_block(f, _without(block, monomial))
    yield Draft(terms=draft.terms, blocks=draft.blocks, relative=not draft.relative)


def _cancellations(draft: Draft, t: int, f: int) -> Iterator[Draft]:
    """A term divided by one monomial of its denominator: (u w + v w) / (u + v) is just w."""
    monomial, powers = draft.terms[t]
    for part in draft.blocks[f]:
        quotient = times(monomial, part, RECIPROCAL)
        if any(part) and min(quotient) >= 0:
            yield draft.with_term(t, (quotient, {**powers, f: 0}))


def _without(block: DraftBlock, monomial: Monomial) -> DraftBlock:
    return {other: coefficient for other, coefficient in block.items() if other != monomial}


def _other_powers(draft: Draft) -> Iterator[Draft]:
    """A block under another power of the same sign, on a term that lacked it, or multiplied out."""
    for f in range(len(draft.blocks)):
        holders = draft.terms_with(f)
        _, powers = draft.terms[holders[0]]
        for power in POWER_PRICES:
            if power * powers[f] > 0:
                yield draft.with_power(f, power, holders)
        for t in set(range(len(draft.terms))) - set(holders):
            yield draft.with_power(f, powers[f], [t])
        if powers[f] == FIRST_POWER:
            yield _multiplied_out(draft, f)


def _multiplied_out(draft: Draft, f: int) -> Draft:
    """The terms that hold a block to the first power, split into one term per monomial."""
    terms = []
    for monomial, powers in draft.terms:
        if powers.get(f) == FIRST_POWER:
            terms += [(times(monomial, part), {**powers, f: 0}) for part in draft.blocks[f]]
        else:
            terms.append((monomial, powers))
    return draft.with_terms(terms)


class _Edits:
    """Ranks edits by the residual that is left once every present parameter has adjusted.

    To first order, an edit adds one column to the Jacobian: a library's entry times some factor.
    """

    def __init__(self, catalogue: Catalogue, candidate: Candidate) -> None:
        self.catalogue, self.sample, self.draft = catalogue, catalogue.sample, candidate.draft()
        batch, values = pack(self.sample, [candidate])
        linear = linearise(batch, values)
        self.row_weights = batch.row_weights[0]
        self.residual = (self.sample.y - linear.prediction[0]) * self.row_weights
        self.by_slot = linear.by_slot[0] * self.row_weights
        self.by_block = linear.by_block[0] * self.row_weights
        # To first order, this is what the prediction would lose without each slot.
        self.contributions = self.by_slot * values[0, :, None]
        self.block_values = batch.members[0] * values[0] @ batch.monomials[0]
        self.free = free_slots(batch, values)
        self.basis = self._basis(self.free)

    def of_terms(self) -> Iterator[Draft]:
        """A new term, alone or over present blocks, or a new monomial for a present term."""
        draft, library = self.draft, self.catalogue.for_terms
        distinct = dict.fromkeys([(), *(tuple(powers.items()) for _, powers in draft.terms)])
        for powers in map(dict, distinct):
            for i, _ in self._best_columns(library, self._weighted_blocks(powers)):
                yield draft.with_term(len(draft.terms), (library.monomials[i], powers))
        for t, (_, powers) in enumerate(draft.terms):
            for i, _ in self._best_columns(library, self._weighted_blocks(powers), replacing=t):
                yield draft.with_term(t, (library.monomials[i], powers))

    def new_neurons(self) -> Iterator[Draft]:
        """A term with a new block of its own, beside the others or in place of one."""
        draft, library = self.draft, self.catalogue.neurons
        for t in [None, *range(len(draft.terms))]:
            rest = draft if t is None else draft.without_term(t)
            for i, _ in self._best_columns(library, self.row_weights, replacing=t):
                yield library.added_to(rest, i)

    def of_blocks(self) -> Iterator[Draft]:
        """A further monomial in a block, or one in place of another."""
        first_slot = len(self.draft.terms)
        for f, block in enumerate(self.draft.blocks):
            yield from self._extended_block(f, block, replacing=None)
            for slot, monomial in enumerate(block, first_slot):
                yield from self._extended_block(f, _without(block, monomial), replacing=slot)
            first_slot += len(block)

    def _extended_block(self, f: int, kept: DraftBlock, replacing: int | None) -> Iterator[Draft]:
        library = self.catalogue.for_blocks
        for i, slope in self._best_columns(library, self.by_block[f], replacing, positive=True):
            # The linearisation holds only while the newcomer does not swamp the block.
            most = 1 / np.mean(library.values[i] / self.block_values[f])
            yield self.draft.with_block(f, {**kept, library.monomials[i]: min(slope, most)})

    def new_blocks(self) -> Iterator[Draft]:
        """A new block c + m on some terms, with its bend in the middle of the data."""
        library, medians = self.catalogue.bends
        new = len(self.draft.blocks)
        for group in self._groups():
            for i, slope in self._best_columns(library, self.contributions[group].sum(0)):
                block = {self.sample.constant: medians[i], library.monomials[i]: 1}
                grown = self.draft.with_block(new, block)
                for power in RISING_POWERS if slope > 0 else FALLING_POWERS:
                    yield grown.with_power(new, power, group)

    def of_exponents(self) -> Iterator[Draft]:
        """One exponent of some terms a step up or down."""
        library = self.catalogue.steps
        for group in self._groups():
            replacing = group[0] if len(group) == 1 else None
            for i, _ in self._best_columns(library, self.contributions[group].sum(0), replacing):
                terms = [
                    (times(monomial, library.monomials[i]) if t in group else monomial, powers)
                    for t, (monomial, powers) in enumerate(self.draft.terms)
                ]
                yield self.draft.with_terms(terms)

    def _best_columns(
        self,
        library: Library | SimpleNeurons,
        factor: PerRow,
        replacing: int | None = None,
        positive: bool = False,
    ) -> list[tuple[int, float]]:
        """The best columns `factor` * library to add, or to put in place of the slot `replacing`.

        Each comes as its index and its least-squares coefficient, which can be held `positive`.
        """
        basis, residual = self.basis, self.residual
        if replacing is not None:
            basis = self._basis(self.free & (np.arange(len(self.free)) != replacing))
            residual = residual + self.contributions[replacing]
        residual = residual - basis @ (residual @ basis)

        # One product gives the overlap of every column with the residual and with the basis.
        overlaps = library.values @ (np.column_stack([residual, basis]) * factor[:, None])
        with_residual, with_basis = overlaps[:, 0], overlaps[:, 1:]
        squared_length = library.squares @ factor**2
        outside_basis = squared_length - np.einsum("ij,ij->i", with_basis, with_basis)
        slope = with_residual / outside_basis
        rss_share = 1 - slope * with_residual / (residual @ residual)
        score = self.sample.rows * np.log(np.maximum(rss_share, LEAST_RSS_SHARE)) + library.prices

        # A column that overflows has no finite slope.
        allowed = slope >= 0 if positive else np.isfinite(slope)
        useful = np.flatnonzero((outside_basis > INDEPENDENT * squared_length) & allowed)
        if len(useful) > EDITS_PER_PLACE:
            useful = useful[np.argpartition(score[useful], EDITS_PER_PLACE)[:EDITS_PER_PLACE]]
        return list(zip(useful.tolist(), slope[useful].tolist(), strict=True))

    def _basis(self, slots: Bool[np.ndarray, "slots"]) -> Float[np.ndarray, "rows directions"]:
        """Orthonormal directions in which these slots can move the prediction."""
        return np.linalg.qr(self.by_slot[slots].T)[0]

    def _weighted_blocks(self, powers: dict[int, int]) -> PerRow:
        """The product of the blocks under these powers, times the weights of the rows."""
        product = self.row_weights
        for f, power in powers.items():
            product = product * self.block_values[f] ** (power / FIRST_POWER)
        return product

    def _groups(self) -> list[list[int]]:
        """Sets of terms that an edit treats alike: each alone, all, and those of a block."""
        terms = list(range(len(self.draft.terms)))
        of_blocks = [self.draft.terms_with(f) for f in range(len(self.draft.blocks))]
        groups = [*([t] for t in terms), terms, *of_blocks]
        return [group for i, group in enumerate(groups) if group not in groups[:i]]
