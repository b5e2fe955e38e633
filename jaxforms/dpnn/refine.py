"""Levenberg-Marquardt on many candidates at once, padded into one set of NumPy arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .neuron import neuron
from .sample import EXACT, Sample
from .structure import ONE, Candidate

# Numbers per array of one batch: small enough for the cache.
BATCH_NUMBERS = 60_000
# A coefficient of a block stays positive by shrinking no faster than this per step.
SHRINK = 0.03
MIN_DAMPING = 1e-14
# The share of a row that a parameter uses up; see `refine`.
OCCAM = 0.75


class Batch(NamedTuple):
    """Candidates as arrays. A slot is one weight, or one coefficient of a block."""

    monomials: np.ndarray  # (candidates, slots, rows)
    is_term: np.ndarray  # (candidates, slots)
    members: np.ndarray  # (candidates, blocks, slots): 1 where the slot belongs to the block
    powers: np.ndarray  # (candidates, slots, blocks)
    row_weights: np.ndarray  # (candidates, rows)

    def take(self, index: np.ndarray) -> "Batch":
        return Batch(*(array[index] for array in self))


def pack(sample: Sample, candidates: Sequence[Candidate]) -> tuple[Batch, np.ndarray]:
    """The batch, and its values (candidates, slots)."""
    count = len(candidates)
    slots = max(c.size + len(c.blocks) for c in candidates)
    blocks = max(len(c.blocks) for c in candidates)
    values, is_term = np.zeros((count, slots)), np.zeros((count, slots), bool)
    members, powers = np.zeros((count, blocks, slots)), np.zeros((count, slots, blocks))
    columns, zero = [], np.zeros(sample.rows)
    for i, candidate in enumerate(candidates):
        order = list(candidate.blocks)
        for t, (monomial, raised) in enumerate(candidate.weights):
            columns.append(sample.value(monomial))
            for block, power in raised:
                powers[i, t, order.index(block)] = power / ONE
        used = len(candidate.weights)
        is_term[i, :used] = True
        for f, block in enumerate(order):
            members[i, f, used : used + len(block)] = 1
            columns += map(sample.value, block)
            used += len(block)
        values[i, :used] = candidate.values
        columns += [zero] * (slots - used)
    monomials = np.array(columns).reshape(count, slots, -1)
    row_weights = sample.row_weights[[int(c.relative) for c in candidates]]
    return Batch(monomials, is_term, members, powers, row_weights), values


def _neurons(batch: Batch, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bases = np.maximum(batch.members * values[:, None] @ batch.monomials, 1e-300)
    return neuron(batch.monomials, bases, batch.powers), bases


def _derivatives(
    batch: Batch, values: np.ndarray, neurons: np.ndarray, bases: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    weights = values * batch.is_term
    by_block = (batch.powers * weights[..., None]).mT @ neurons / bases
    by_slot = neurons * (batch.members.mT @ by_block + batch.is_term[..., None])
    return (weights[:, None] @ neurons)[:, 0], by_slot, by_block


def linearise(batch: Batch, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prediction (candidates, rows), and its derivatives by each slot and by each block."""
    return _derivatives(batch, values, *_neurons(batch, values))


def free_slots(batch: Batch, values: np.ndarray) -> np.ndarray:
    """For a batch of one: all slots but each block's largest, which only sets its scale."""
    free = np.ones(values.shape[1], bool)
    free[[np.argmax(member * values[0]) for member in batch.members[0]]] = False
    return free


def _step(jacobian: np.ndarray, residual: np.ndarray, damping: np.ndarray) -> np.ndarray:
    """The damped Gauss-Newton step, with every column of the Jacobian scaled to length one."""
    gram = jacobian @ jacobian.mT
    diagonal = np.arange(gram.shape[1])
    scale = 1 / np.sqrt(gram[:, diagonal, diagonal] + 1e-200)
    gram *= scale[:, None] * scale[..., None]
    gram[~np.isfinite(gram)] = 0
    gram[:, diagonal, diagonal] = 1 + damping[:, None]
    return np.linalg.solve(gram, jacobian @ residual[..., None] * scale[..., None])[..., 0] * scale


def _descend(batch: Batch, values: np.ndarray, y: np.ndarray, steps: int, gain: float) -> None:
    """Improve `values` in place, until a step lowers the squared residual by less than `gain`."""
    terms = batch.is_term.sum(1).max()

    def measure(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # Solving for the weights at every point (variable projection) straightens the valleys.
        neurons, bases = _neurons(batch, values)
        linear = neurons[:, :terms] * batch.is_term[:, :terms, None] * batch.row_weights[:, None]
        residual = y * batch.row_weights - (values[:, None, :terms] @ linear)[:, 0]
        values[:, :terms] += _step(linear, residual, np.array([MIN_DAMPING]))
        prediction, jacobian, _ = _derivatives(batch, values, neurons, bases)
        residual = (y - prediction) * batch.row_weights
        return jacobian * batch.row_weights[:, None], residual, (residual**2).mean(1)

    jacobian, residual, error = measure(values)
    damping = np.full(len(values), 1e-6)
    active = np.arange(len(values))
    for _ in range(steps):
        now = values[active]
        trial = now + _step(jacobian, residual, damping)
        trial = np.where(batch.is_term, trial, np.maximum(trial, SHRINK * now))
        new_jacobian, new_residual, new_error = measure(trial)
        better = new_error < error
        stalled = abs(new_error - error) <= gain * error
        values[active[better]] = trial[better]
        jacobian[better], residual[better] = new_jacobian[better], new_residual[better]
        error[better] = new_error[better]
        damping = np.where(better, np.maximum(damping / 30, MIN_DAMPING), damping * 30 + 1e-8)
        going = ~stalled & (damping < 100) & (error > 1e-30)
        if not going.any():
            break
        if not going.all():
            batch, active = batch.take(going), active[going]
            jacobian, residual = jacobian[going], residual[going]
            error, damping = error[going], damping[going]


def refine(
    sample: Sample, candidates: Sequence[Candidate], steps: int = 14, gain: float = 0.01
) -> list[Candidate]:
    r"""Fit and score the candidates, leaving out those that overflow.

    The score is minus twice the Gaussian log-likelihood, plus the price of the structure:

    .. math:: (n - 0.75 k) \ln (\overline{r^2 / \sigma^2} / s) + 2 \sum \ln \sigma + \text{price}

    with :math:`\sigma = 1`, or for relative noise the size of the prediction. The size of the
    measurement would flatter laws that predict zero. Each of the k parameters also pays for the
    digits to which the data fix it against the signal s, so that precise data do not buy a long
    series.
    """
    queue = sorted(candidates, key=lambda c: c.size + len(c.blocks))
    refined = []
    while queue:
        count = max(1, BATCH_NUMBERS // (sample.rows * (queue[-1].size + 2)))
        chunk, queue = queue[-count:], queue[:-count]
        batch, values = pack(sample, chunk)
        _descend(batch, values, sample.y, steps, gain)
        prediction = linearise(batch, values)[0]
        relative = np.array([[c.relative] for c in chunk])
        noise = np.where(relative, sample.relative_noise(prediction), 1.0)
        errors = (((sample.y - prediction) / noise) ** 2).mean(1)
        spare = sample.rows - OCCAM * np.array([c.size for c in chunk])
        misfits = spare * np.log((errors + EXACT) / sample.signal) + 2 * np.log(noise).sum(1)
        for old, row, error, misfit in zip(
            chunk, values.tolist(), errors.tolist(), misfits.tolist(), strict=True
        ):
            new = old.with_values(row)
            new.error, new.score = error, misfit + sample.price(old)
            if new.score < np.inf:
                refined.append(new)
    return refined
