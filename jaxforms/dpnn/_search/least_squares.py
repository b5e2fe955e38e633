"""Levenberg-Marquardt on a whole batch of candidates at once."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxforms.dpnn._data.types import PerRow
from jaxforms.dpnn._search.batch import Batch, ByRow, BySlot, Values, evaluate_parts, linearise

# A coefficient of a block stays positive by keeping at least this share of itself in each step.
LEAST_KEPT_SHARE = 0.03
# The damping is added to a diagonal of ones. It starts near Gauss-Newton, since a candidate
# inherits a good guess, and never falls so far that dependent columns make the system singular.
FIRST_DAMPING, MIN_DAMPING = 1e-6, 1e-14
# A candidate gets few steps, so each changes the damping by this large factor.
DAMPING_FACTOR = 30
# A failed step also adds this, or it would take many failures to rise from the least damping.
DAMPING_AFTER_FAILURE = 1e-8
# With more damping than this, a step is too short to matter.
MAX_DAMPING = 100
# A mean square residual so close to the rounding of y that no step can lower it.
CONVERGED = 1e-30
# Added to the squared length of each column, so that padding can be scaled like the rest.
LEAST_SQUARED_LENGTH = 1e-200

PerCandidate = Float[np.ndarray, "candidates"]


class Stopping(NamedTuple):
    """A fit ends after `steps`, or once a step changes the error by under the share `gain`."""

    steps: int
    gain: float


class _Point(NamedTuple):
    """Values, and how well they fit the weighted rows."""

    values: Values
    jacobian: BySlot
    residual: ByRow
    error: PerCandidate  # the mean square of the residual

    def take(self, which: Bool[np.ndarray, "candidates"]) -> "_Point":
        return _Point._make(array[which] for array in self)

    def move_to(self, other: "_Point", which: Bool[np.ndarray, "candidates"]) -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[which] = theirs[which]


def fit_values(batch: Batch, start: Values, y: PerRow, stopping: Stopping) -> Values:
    """The values that fit `y` best. A candidate that has finished leaves the batch."""
    terms = batch.is_weight.sum(1).max()
    point = _with_best_weights(batch, start.copy(), y, terms)
    fitted = point.values.copy()
    damping = np.full(len(start), FIRST_DAMPING)
    unfinished = np.arange(len(start))
    for _ in range(stopping.steps):
        values = point.values + _damped_step(point.jacobian, point.residual, damping)
        values = np.where(
            batch.is_weight, values, np.maximum(values, LEAST_KEPT_SHARE * point.values)
        )
        trial = _with_best_weights(batch, values, y, terms)

        better = trial.error < point.error
        stalled = abs(trial.error - point.error) <= stopping.gain * point.error
        point.move_to(trial, better)
        fitted[unfinished] = point.values
        damping = np.where(
            better,
            np.maximum(damping / DAMPING_FACTOR, MIN_DAMPING),
            damping * DAMPING_FACTOR + DAMPING_AFTER_FAILURE,
        )

        going = ~stalled & (damping < MAX_DAMPING) & (point.error > CONVERGED)
        if not going.any():
            break
        if not going.all():
            batch, point = batch.take(going), point.take(going)
            damping, unfinished = damping[going], unfinished[going]
    return fitted


def _with_best_weights(batch: Batch, values: Values, y: PerRow, terms: int) -> _Point:
    """Solve in place for the weights, which lie in the first `terms` slots, and measure the fit.

    The law is linear in them. Solving for them at every point, which is known as variable
    projection, straightens the valleys that the other coefficients have to follow.
    """
    parts = evaluate_parts(batch, values)
    columns = (
        parts.neurons[:, :terms] * batch.is_weight[:, :terms, None] * batch.row_weights[:, None]
    )
    residual = y * batch.row_weights - (values[:, None, :terms] @ columns)[:, 0]
    values[:, :terms] += _damped_step(columns, residual, np.array([MIN_DAMPING]))

    linear = linearise(batch, values, parts)
    residual = (y - linear.prediction) * batch.row_weights
    return _Point(
        values=values,
        jacobian=linear.by_slot * batch.row_weights[:, None],
        residual=residual,
        error=(residual**2).mean(1),
    )


def _damped_step(jacobian: BySlot, residual: ByRow, damping: PerCandidate) -> Values:
    """The damped Gauss-Newton step, with every column of the Jacobian scaled to length one."""
    gram = jacobian @ jacobian.mT
    diagonal = np.arange(gram.shape[1])
    scale = 1 / np.sqrt(gram[:, diagonal, diagonal] + LEAST_SQUARED_LENGTH)
    gram *= scale[:, None] * scale[..., None]
    # One candidate that overflows must not make the solve fail for the whole batch.
    gram[~np.isfinite(gram)] = 0
    gram[:, diagonal, diagonal] = 1 + damping[:, None]
    gradient = jacobian @ residual[..., None] * scale[..., None]
    return np.linalg.solve(gram, gradient)[..., 0] * scale
