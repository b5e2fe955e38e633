"""From the search's candidates to laws: the best one, and the doubt that the others cast on it."""

from collections.abc import Sequence

import numpy as np

from .features import Features
from .neuron import Law, Neuron, Polynomial, Product, Wiring
from .refine import free_slots, linearise, pack
from .sample import EXACT, Sample
from .structure import ONE, Candidate, Monomial

# Scores become odds at this temperature. A higher one flags most good fits as well as the bad.
TEMPERATURE = 0.75
# Coefficients move by this share of a standard error, which keeps the response linear.
NUDGE = 0.01


def to_law(features: Features, candidates: Sequence[Candidate], mixture: np.ndarray) -> Law:
    """The sums `mixture @ candidates`; `mixture` is (candidates,) or (sums, candidates)."""
    blocks: list[Polynomial] = []
    neurons: list[Neuron] = []
    coefficients: list[float] = []

    def product(monomial: Monomial, floored: bool) -> Product:
        node = features.floored if floored else features.raw
        return tuple(
            node(i) for i, e in enumerate(monomial) if _is_plain(e) for _ in range(e // ONE)
        )

    for candidate in candidates:
        nodes = {}
        for block, values in candidate.blocks.items():
            powers = [p for _, raised in candidate.weights for b, p in raised if b == block]
            nodes[block] = features.node_count + len(blocks)
            blocks.append(tuple(product(m, not all(map(_is_plain, powers))) for m in block))
            coefficients += values
        for monomial, raised in candidate.weights:
            plain = product(monomial, False)
            plain += tuple(nodes[b] for b, p in raised if _is_plain(p) for _ in range(p // ONE))
            bases = [(features.floored(i), e) for i, e in enumerate(monomial)]
            bases += [(nodes[block], power) for block, power in raised]
            neurons.append((plain, tuple((n, p / ONE) for n, p in bases if not _is_plain(p))))

    weights = np.concatenate([list(c.weights.values()) for c in candidates])
    weights = weights * np.repeat(mixture, [len(c.weights) for c in candidates], -1)
    wiring = Wiring(features.node_count, (tuple(blocks),) if blocks else (), tuple(neurons))
    return Law(weights, np.array(coefficients, float), wiring)


def _is_plain(power: int) -> bool:
    """A whole power that is not negative is safe for any input, and needs no floor."""
    return power >= 0 and power % ONE == 0


def _nudged(sample: Sample, best: Candidate) -> list[Candidate]:
    """The best law, moved a little along each principal axis of its coefficients' covariance."""
    batch, values = pack(sample, [best])
    prediction, jacobian, _ = linearise(batch, values)
    free, weights = free_slots(batch, values), batch.row_weights[0]
    noise = np.linalg.norm((sample.y - prediction[0]) * weights)
    noise /= np.sqrt(max(sample.rows - best.size, 1))
    columns = jacobian[0, free] * weights
    lengths = np.linalg.norm(columns, axis=1) + 1e-100
    axes, sizes, _ = np.linalg.svd(columns / lengths[:, None], full_matrices=False)
    moved = np.repeat(values, len(sizes), 0)
    moved[:, free] += NUDGE * noise * (axes / np.maximum(sizes, 1e-12)).T / lengths
    moved = np.where(batch.is_term, moved, np.maximum(moved, values / 2))
    return [best.with_values(row) for row in moved.tolist()]


def doubt(sample: Sample, ranked: Sequence[Candidate]) -> Law:
    """Departures from the best law, weighted so that their squares add up to a variance."""
    best, rivals = ranked[0], list(ranked[1:]) if ranked[0].error >= EXACT else []
    odds = np.exp([(best.score - rival.score) / (2 * TEMPERATURE) for rival in rivals])
    nudged = _nudged(sample, best)
    factors = np.concatenate([np.sqrt(odds / (1 + odds.sum())), np.full(len(nudged), 1 / NUDGE)])
    mixture = np.column_stack([-factors, np.diag(factors)])
    return to_law(sample.features, [best, *rivals, *nudged], mixture)
