"""The doubt about the best law, from its rivals and from its own uncertain coefficients."""

from collections.abc import Sequence

import numpy as np

from jaxforms.dpnn._model.neuron import Law
from jaxforms.dpnn._search.assemble import to_law
from jaxforms.dpnn._search.batch import free_slots, linearise, pack
from jaxforms.dpnn._search.candidate import Candidate
from jaxforms.dpnn._search.sample import EXACT, Sample

# Scores become odds at this temperature. A higher one flags most good fits as well as the bad.
TEMPERATURE = 0.75
# Coefficients move by this share of a standard error, which keeps the response linear.
NUDGE = 0.01
# These keep the move finite for a parameter with no effect, and for two with the same effect.
LEAST_LENGTH, LEAST_SINGULAR_VALUE = 1e-100, 1e-12


def doubt(sample: Sample, ranked: Sequence[Candidate]) -> Law:
    """Departures from the best law, weighted so that their squares add up to a variance."""
    best = ranked[0]
    rivals = list(ranked[1:]) if best.error >= EXACT else []
    odds = np.exp([(best.score - rival.score) / (2 * TEMPERATURE) for rival in rivals])
    probabilities = odds / (1 + odds.sum())
    nudged = _nudged(sample, best)
    factors = np.concatenate([np.sqrt(probabilities), np.full(len(nudged), 1 / NUDGE)])
    # Each sum is one factor times the difference between another candidate and the best.
    mixture = np.column_stack([-factors, np.diag(factors)])
    return to_law(sample.features, [best, *rivals, *nudged], mixture)


def _nudged(sample: Sample, best: Candidate) -> list[Candidate]:
    """The best law, moved a little along each principal axis of its coefficients' covariance."""
    batch, values = pack(sample, [best])
    linear = linearise(batch, values)
    free, weights = free_slots(batch, values), batch.row_weights[0]
    noise = np.linalg.norm((sample.y - linear.prediction[0]) * weights)
    noise /= np.sqrt(max(sample.rows - best.size, 1))

    # Along each singular vector of the Jacobian, the error is the noise over the singular value.
    jacobian = linear.by_slot[0, free] * weights
    lengths = np.linalg.norm(jacobian, axis=1) + LEAST_LENGTH
    axes, singular_values, _ = np.linalg.svd(jacobian / lengths[:, None], full_matrices=False)
    errors_per_noise = (axes / np.maximum(singular_values, LEAST_SINGULAR_VALUE)).T
    moved = np.repeat(values, len(singular_values), axis=0)
    moved[:, free] += NUDGE * noise * errors_per_noise / lengths
    # A coefficient of a block is at most halved, so that it stays positive.
    moved = np.where(batch.is_weight, moved, np.maximum(moved, values / 2))
    return [best.with_values(row) for row in moved.tolist()]
