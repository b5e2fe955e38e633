"""The candidates found on one sample, and the three stages that add to them."""

import math
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

import numpy as np

from jaxforms.dpnn._data.types import Report
from jaxforms.dpnn._search.candidate import Candidate, Draft, Term
from jaxforms.dpnn._search.catalogue import Catalogue
from jaxforms.dpnn._search.least_squares import Stopping
from jaxforms.dpnn._search.moves import neighbours, simplifications
from jaxforms.dpnn._search.refine import best_first, refine
from jaxforms.dpnn._search.sample import EXACT, Sample
from jaxforms.dpnn._search.seeds import seeds, whole_neurons

# An exact law of at most this many parameters ends the guessing. A longer one may be exact only as
# a series is, to rounding inside the range.
SHORT_LAW = 5

# Whole neurons are built on the few features that most of the leading candidates read, since
# their number grows with the fourth power of the features.
VOTERS, VOTED_FEATURES = 12, 4
# Pruning must tell a needless coefficient from one that has not converged, so it fits for longer.
PRUNING_FIT = Stopping(steps=30, gain=1e-3)
# Pruning ends when every cut raises the score by more than this, since the rest is then needed.
PRUNING_SLACK = 10

# The edits end after this many rounds, or after `PATIENCE` in a row that each lower the best score
# by less than `REAL_GAIN`, which further fitting alone could bring.
ROUNDS, PATIENCE, REAL_GAIN = 14, 5, 1
# The leaders are fitted more closely after each round, since the next edits read their residuals.
POLISHED, POLISHING_FIT = 8, Stopping(steps=30, gain=1e-4)

# One place in this many goes by score alone. The others keep the frontier varied.
PLACES_PER_LEADER = 3
# Candidates of one outline get one of those places, and a further one in this many.
PLACES_PER_REPEAT = 15
# A candidate with more parameters than this beyond the leader's is not worth expanding.
MAX_EXTRA_SIZE = 3
# For each candidate of its own size ahead of it, a candidate waits as if this much larger.
QUEUE_DELAY = 3


class Pool:
    """Every structure tried so far on one sample, under its better model of the noise."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.catalogue = sample, Catalogue(sample)
        self._found: dict[frozenset[Term], Candidate] = {}
        self._tried: set[tuple[frozenset[Term], bool]] = set()
        self._expanded: set[Candidate] = set()

    @property
    def best(self) -> Candidate:
        return min(self._found.values(), key=attrgetter("score"))

    def ranked(self) -> list[Candidate]:
        return best_first(self._found.values())

    def add(self, drafts: Iterable[Draft]) -> list[Candidate]:
        """Fit the drafts that are new, and return them, best first."""
        fresh = []
        for draft in drafts:
            candidate = draft.standard_form()
            if candidate and (key := (candidate.structure, candidate.relative)) not in self._tried:
                self._tried.add(key)
                if self.sample.prices.of_candidate(candidate) < math.inf:
                    fresh.append(candidate)
        fitted = refine(self.sample, fresh)
        self.keep(fitted)
        return best_first(fitted)

    def keep(self, candidates: list[Candidate]) -> None:
        """Remember fitted candidates, each unless a better one has the same structure."""
        for candidate in filter(self.sample.admits, candidates):
            known = self._found.setdefault(candidate.structure, candidate)
            if candidate.score < known.score:
                self._found[candidate.structure] = candidate

    def try_seeds(self, width: int) -> None:
        """Try the families of first guesses, under both models of the noise, until one is exact."""
        self.add([Draft(terms=[(self.sample.constant, {})], blocks=[], relative=False)])
        for relative in (True, False):
            for family in seeds(self.catalogue, width, relative):
                if self._simplify_if_exact() and self.best.size <= SHORT_LAW:
                    return
                self.add(family)

    def prune_whole_neurons(self, width: int) -> None:
        """Fit whole neurons in the features that the leaders read, and cut the best down."""
        if self._simplify_if_exact() and self.best.size <= SHORT_LAW:
            return
        beam = self.add(whole_neurons(self.sample, self._favoured_features(), self.best.relative))
        while beam := refine(self.sample, beam[:width], PRUNING_FIT):
            self.keep(beam)
            before = min(candidate.score for candidate in beam)
            beam = self.add(draft for candidate in beam for draft in simplifications(candidate))
            if beam and beam[0].score > before + PRUNING_SLACK:
                return

    def edit_leaders(self, width: int, report: Report) -> None:
        """Expand the frontier until a law is exact, or some rounds bring no real gain."""
        waited = 0
        for done in range(ROUNDS):
            if self._simplify_if_exact() or waited == PATIENCE:
                return
            before = self.best.score
            waiting = [candidate for candidate in self.ranked() if candidate not in self._expanded]
            frontier = _frontier(waiting, width)
            self._expanded.update(frontier)
            self.add(draft for parent in frontier for draft in neighbours(self.catalogue, parent))
            self.keep(refine(self.sample, self.ranked()[:POLISHED], POLISHING_FIT))
            waited = 0 if self.best.score < before - REAL_GAIN else waited + 1
            report((done + 1) / ROUNDS)
        self._simplify_if_exact()

    def _simplify_if_exact(self) -> bool:
        """Whether the best law is exact. If so, strip it of all that it does not need."""
        leader = None
        while self.best is not leader and self.best.error < EXACT:
            leader = self.best
            self.add(simplifications(leader))
        return leader is not None

    def _favoured_features(self) -> list[int]:
        """The features that most leaders read, except those whose sign keeps them from a root."""
        votes = np.sum([leader.features_read for leader in self.ranked()[:VOTERS]], axis=0)
        votes = votes * ~self.sample.signed
        return [i for i in np.argsort(-votes, kind="stable")[:VOTED_FEATURES] if votes[i]]


def _frontier(waiting: list[Candidate], count: int) -> list[Candidate]:
    """The next of the ranked candidates to expand: the best, then the best of each size in turn.

    On precise data a long series always scores better than a short law with one wrong part,
    yet it is the short one that an edit makes exact.
    """
    leaders = waiting[: math.ceil(count / PLACES_PER_LEADER)]
    max_per_outline = 1 + count // PLACES_PER_REPEAT
    turns: dict[Candidate, int] = {}
    sizes, outlines = Counter[int](), Counter[tuple[int, ...]]()
    for candidate in waiting[len(leaders) :]:
        # The outline is the number of terms and the length of each block.
        outline = (len(candidate.weights), *sorted(map(len, candidate.blocks)))
        if (
            outlines[outline] < max_per_outline
            and candidate.size <= leaders[0].size + MAX_EXTRA_SIZE
        ):
            turns[candidate] = candidate.size + QUEUE_DELAY * sizes[candidate.size]
            sizes[candidate.size] += 1
            outlines[outline] += 1
    return leaders + sorted(turns, key=turns.__getitem__)[: count - len(leaders)]
