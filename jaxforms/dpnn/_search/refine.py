"""Fitting candidates to a sample, and the score by which they are compared."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from jaxforms.dpnn._search.batch import ByRow, linearise, pack
from jaxforms.dpnn._search.candidate import Candidate
from jaxforms.dpnn._search.least_squares import PerCandidate, Stopping, fit_values
from jaxforms.dpnn._search.sample import EXACT, Sample

# Numbers per array of one batch: small enough for the cache.
BATCH_NUMBERS = 60_000
# A candidate has about this many slots beyond its free parameters, one for each block.
TYPICAL_BLOCKS = 2
# The share of a row that a parameter uses up; see `_misfits`.
ROWS_PER_PARAMETER = 0.75
# Most candidates are soon dropped, so a first fit need only be good enough to rank them.
ROUGH_FIT = Stopping(steps=14, gain=0.01)


def refine(
    sample: Sample, candidates: Sequence[Candidate], stopping: Stopping = ROUGH_FIT
) -> list[Candidate]:
    """Fit and score the candidates, leaving out those that overflow.

    The score is the misfit plus the price of the structure.
    """
    refined = []
    for group in _groups(candidates, sample.rows):
        batch, start = pack(sample, group)
        values = fit_values(batch, start, sample.y, stopping)
        errors, misfits = _misfits(sample, group, linearise(batch, values).prediction)
        for old, row, error, misfit in zip(
            group, values.tolist(), errors.tolist(), misfits.tolist(), strict=True
        ):
            new = old.with_values(row)
            new.error, new.score = error, misfit + sample.prices.of_candidate(old)
            if new.score < np.inf:
                refined.append(new)
    return refined


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=attrgetter("score"))


def _groups(candidates: Sequence[Candidate], rows: int) -> Iterator[list[Candidate]]:
    """The candidates of each batch. They are of like size, so that little of it is padding."""
    queue = sorted(candidates, key=attrgetter("slots"))
    while queue:
        count = max(1, BATCH_NUMBERS // (rows * (queue[-1].size + TYPICAL_BLOCKS)))
        yield queue[-count:]
        queue = queue[:-count]


def _misfits(
    sample: Sample, candidates: Sequence[Candidate], prediction: ByRow
) -> tuple[PerCandidate, PerCandidate]:
    r"""The mean square of each residual, and minus twice its Gaussian log-likelihood:

    .. math:: (n - 0.75 k) \ln (\overline{r^2 / \sigma^2} / s) + 2 \sum \ln \sigma

    with :math:`\sigma = 1`, or for relative noise the size of the prediction. The size of the
    measurement would flatter laws that predict zero. Each of the k parameters also pays for the
    digits to which the data fix it against the signal s, so that precise data do not buy a long
    series.
    """
    relative = np.array([[candidate.relative] for candidate in candidates])
    noise = np.where(relative, sample.relative_noise(prediction), 1.0)
    errors = (((sample.y - prediction) / noise) ** 2).mean(1)
    parameters = np.array([candidate.size for candidate in candidates])
    spare_rows = sample.rows - ROWS_PER_PARAMETER * parameters
    return errors, spare_rows * np.log((errors + EXACT) / sample.signal) + 2 * np.log(noise).sum(1)
