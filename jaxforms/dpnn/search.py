"""The default trainer: a deterministic, best-first search for the law with the lowest score."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from operator import attrgetter

import numpy as np

from .assemble import doubt, to_law
from .features import Features
from .moves import neighbours, simplifications
from .neuron import Law
from .refine import refine
from .sample import EXACT, Sample
from .seeds import seeds, sums, whole_neurons
from .structure import Candidate, Draft, Term

# Structures are explored on this many rows, then on more, and the finalists fitted to all.
FIRST_ROWS, SECOND_ROWS = 96, 1024
FINALISTS = 12
# At effort 1: subsets kept by the regressions for first guesses, and candidates expanded a round.
BEAM, FRONTIER = 40, 15
ROUNDS, PATIENCE = 14, 5
# A longer law may be exact only as a series is, to rounding inside the range.
SHORT = 5
MAX_EFFORT = 100

_score = attrgetter("score")


class _Pool:
    """Every structure tried so far on one sample, under its better model of the noise."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.found: dict[frozenset[Term], Candidate] = {}
        self.tried: set[tuple[frozenset[Term], bool]] = set()
        self.expanded: set[Candidate] = set()

    def add(self, drafts: Iterable[Draft]) -> list[Candidate]:
        """Fit the drafts that are new, and return them, best first."""
        fresh = []
        for draft in drafts:
            candidate = draft.tidy()
            if candidate and (key := (candidate.shape, candidate.relative)) not in self.tried:
                self.tried.add(key)
                if self.sample.price(candidate) < math.inf:
                    fresh.append(candidate)
        fresh = refine(self.sample, fresh)
        self.keep(fresh)
        return sorted(fresh, key=_score)

    def keep(self, candidates: list[Candidate]) -> None:
        for candidate in filter(self.sample.admits, candidates):
            known = self.found.setdefault(candidate.shape, candidate)
            if candidate.score < known.score:
                self.found[candidate.shape] = candidate

    @property
    def best(self) -> Candidate:
        return min(self.found.values(), key=_score)

    def ranked(self) -> list[Candidate]:
        return sorted(self.found.values(), key=_score)

    def solved(self) -> bool:
        """Whether the best law is exact. If so, strip it of all that it does not need."""
        leader = None
        while self.best is not leader and self.best.error < EXACT:
            leader = self.best
            self.add(simplifications(leader))
        return leader is not None

    def sow(self, width: int) -> None:
        """Try the families of first guesses, under both models of the noise, until one is exact."""
        self.add([Draft([(self.sample.one, {})], [], False)])
        for relative in (True, False):
            for family in seeds(self.sample, width, relative):
                if self.solved() and self.best.size <= SHORT:
                    return
                self.add(family)

    def carve(self, width: int) -> None:
        """Fit whole neurons in the features that the leaders read, and prune the best."""
        if self.solved() and self.best.size <= SHORT:
            return
        votes = np.sum([c.reads for c in self.ranked()[:FINALISTS]], 0) * ~self.sample.signed
        features = [f for f in np.argsort(-votes, kind="stable")[:4] if votes[f]]
        beam = self.add(whole_neurons(self.sample, features, self.best.relative))
        while beam := refine(self.sample, beam[:width], steps=30, gain=1e-3):
            self.keep(beam)
            least = min(c.score for c in beam)
            beam = self.add(draft for c in beam for draft in simplifications(c))
            if beam and beam[0].score > least + 10:
                return

    def frontier(self, count: int) -> list[Candidate]:
        """The next candidates to expand: the best, then the best of each size in turn.

        On precise data a long series always scores better than a short law with one wrong part,
        yet it is the short one that an edit makes exact.
        """
        waiting = [c for c in self.ranked() if c not in self.expanded]
        chosen = waiting[: math.ceil(count / 3)]
        turns: list[tuple[int, int, Candidate]] = []
        sizes, kinds = Counter[int](), Counter[tuple]()
        for candidate in waiting[len(chosen) :]:
            kind = (len(candidate.weights), *sorted(map(len, candidate.blocks)))
            if kinds[kind] < 1 + count // 15 and candidate.size <= chosen[0].size + 3:
                turns.append((3 * sizes[candidate.size] + candidate.size, len(turns), candidate))
                sizes[candidate.size] += 1
                kinds[kind] += 1
        chosen += [candidate for _, _, candidate in sorted(turns)[: count - len(chosen)]]
        self.expanded.update(chosen)
        return chosen

    def climb(self, width: int, report: Callable[[float], None]) -> None:
        """Expand the frontier until a law is exact, or some rounds bring no real gain."""
        waited = 0
        for done in range(ROUNDS):
            if self.solved() or waited == PATIENCE:
                return
            before = self.best.score
            self.add(d for c in self.frontier(width) for d in neighbours(self.sample, c, 3))
            self.keep(refine(self.sample, self.ranked()[:8], steps=30, gain=1e-4))
            waited = 0 if self.best.score < before - 1 else waited + 1
            report((done + 1) / ROUNDS)
        self.solved()


@dataclass(frozen=True)
class Search:
    """The default trainer: a deterministic sparse search over the neurons.

    Parameters
    ----------
    effort
        Scales the width and the length of the search. Time grows a little faster than this.
    """

    effort: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.effort, Real) and 0 < self.effort <= MAX_EFFORT):
            raise ValueError(
                f"effort must be above 0 and at most {MAX_EFFORT}, not {self.effort!r}"
            )

    def features(self, X: np.ndarray) -> Features:
        return Features.for_search(X)

    def train(
        self, features: Features, X: np.ndarray, y: np.ndarray, report: Callable[[float], None]
    ) -> tuple[Law, Law]:
        """The best law for a y of size one, and its doubt. `report` gets the share done."""
        sample, ranked = self.finalists(features, X, y, report)
        return to_law(features, ranked[:1], np.ones(1)), doubt(sample, ranked)

    def finalists(
        self, features: Features, X: np.ndarray, y: np.ndarray, report: Callable[[float], None]
    ) -> tuple[Sample, list[Candidate]]:
        """All rows as a sample, and the best few candidates fitted to it, in order."""
        order = _row_order(X)
        width, beam = math.ceil(FRONTIER * self.effort), math.ceil(BEAM * self.effort)

        pool = _Pool(Sample(features, X[order[:FIRST_ROWS]], y[order[:FIRST_ROWS]]))
        pool.sow(beam)
        pool.carve(math.ceil(width / 3))
        pool.climb(width, lambda share: report(0.1 + 0.5 * share))
        if len(y) > FIRST_ROWS:
            rows = order[:SECOND_ROWS]
            earlier, pool = pool, _Pool(Sample(features, X[rows], y[rows]))
            pool.keep(refine(pool.sample, earlier.ranked()[: 10 * FINALISTS]))
            pool.add(sums(pool.sample, beam // 4 + 1, pool.best.relative, 1))
            pool.climb(math.ceil(width / 5), lambda share: report(0.6 + 0.3 * share))

        sample = Sample(features, X, y) if len(y) > SECOND_ROWS else pool.sample
        ranked = refine(sample, pool.ranked()[:FINALISTS], steps=50, gain=1e-9)
        return sample, sorted(ranked, key=_score)


def _row_order(X: np.ndarray) -> np.ndarray:
    """A fixed shuffle, led by the rows with the least and the greatest value of each column."""
    order = np.random.default_rng(0).permutation(len(X))
    extreme = np.isin(order, [X.argmin(0), X.argmax(0)])
    return np.concatenate([order[extreme], order[~extreme]])
