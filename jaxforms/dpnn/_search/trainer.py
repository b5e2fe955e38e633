"""The default trainer: a deterministic, best-first search for the law with the lowest score."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from jaxtyping import Int

from jaxforms.dpnn._data.features import Features
from jaxforms.dpnn._data.types import Columns, PerRow, Report
from jaxforms.dpnn._model.neuron import Law
from jaxforms.dpnn._search.assemble import to_law
from jaxforms.dpnn._search.doubt import doubt
from jaxforms.dpnn._search.least_squares import Stopping
from jaxforms.dpnn._search.pool import Pool
from jaxforms.dpnn._search.refine import best_first, refine
from jaxforms.dpnn._search.sample import Sample
from jaxforms.dpnn._search.seeds import sums

# A hundred rows tell most structures apart, so only the better candidates are fitted to more:
# the `SEMIFINALISTS` to the second number of rows, and the `FINALISTS` to all.
FIRST_ROWS, SECOND_ROWS = 96, 1024
SEMIFINALISTS, FINALISTS = 120, 12
# The finalists are printed, so they are fitted until their digits settle.
FINAL_FIT = Stopping(steps=50, gain=1e-9)

# At effort 1: subsets kept by the regressions for first guesses, and candidates expanded a round.
BEAM, FRONTIER = 40, 15
# Whole neurons have many coefficients, and the second sample many rows. Each fit then costs more,
# so those stages are narrower by these factors.
PRUNING_NARROWING, SECOND_BEAM_NARROWING, SECOND_FRONTIER_NARROWING = 3, 4, 5
# Time and memory grow at least in step with the effort, so a slip of the finger is refused.
MAX_EFFORT = 100

# Where on the progress bar the edits on each sample begin, and how much of it they take.
FIRST_BAR_START, FIRST_BAR_SHARE = 0.1, 0.5
SECOND_BAR_START, SECOND_BAR_SHARE = 0.6, 0.3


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

    def _features(self, X: Columns) -> Features:
        return Features.for_search(X)

    def _train(self, features: Features, X: Columns, y: PerRow, report: Report) -> tuple[Law, Law]:
        """The best law for a y of size one, and its doubt."""
        order = _row_order(X)

        def leading(rows: int) -> Sample:
            return Sample(features, X[order[:rows]], y[order[:rows]])

        pool = self._explore(leading(FIRST_ROWS), report)
        if len(y) > FIRST_ROWS:
            pool = self._continue(pool, leading(SECOND_ROWS), report)
        sample = Sample(features, X, y) if len(y) > SECOND_ROWS else pool.sample
        finalists = best_first(refine(sample, pool.ranked()[:FINALISTS], FINAL_FIT))
        return to_law(features, finalists[:1], np.ones(1)), doubt(sample, finalists)

    @property
    def _beam(self) -> int:
        return math.ceil(BEAM * self.effort)

    @property
    def _frontier(self) -> int:
        return math.ceil(FRONTIER * self.effort)

    def _explore(self, sample: Sample, report: Report) -> Pool:
        """Search from nothing."""
        pool = Pool(sample)
        pool.try_seeds(self._beam)
        pool.prune_whole_neurons(math.ceil(self._frontier / PRUNING_NARROWING))
        pool.edit_leaders(
            self._frontier, lambda done: report(FIRST_BAR_START + FIRST_BAR_SHARE * done)
        )
        return pool

    def _continue(self, earlier: Pool, sample: Sample, report: Report) -> Pool:
        """Go on from the leaders of an `earlier` pool, with more rows."""
        pool = Pool(sample)
        pool.keep(refine(sample, earlier.ranked()[:SEMIFINALISTS]))
        # More rows can reveal small terms of a long linear law, which edits would add one a round.
        beam = self._beam // SECOND_BEAM_NARROWING + 1
        pool.add(sums(pool.catalogue, beam, pool.best.relative, degree=1))
        pool.edit_leaders(
            math.ceil(self._frontier / SECOND_FRONTIER_NARROWING),
            lambda done: report(SECOND_BAR_START + SECOND_BAR_SHARE * done),
        )
        return pool


def _row_order(X: Columns) -> Int[np.ndarray, "rows"]:
    """A fixed shuffle, led by the rows with the least and the greatest value of each column."""
    order = np.random.default_rng(0).permutation(len(X))
    extreme = np.isin(order, [X.argmin(0), X.argmax(0)])
    return np.concatenate([order[extreme], order[~extreme]])
