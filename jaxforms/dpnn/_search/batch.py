"""Many candidates padded into one set of NumPy arrays, with their values and derivatives.

A *slot* is one weight, or one coefficient of a block. The weights of a candidate come first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxforms.dpnn._model.neuron import neuron_values
from jaxforms.dpnn._search.candidate import Candidate
from jaxforms.dpnn._search.monomials import FIRST_POWER
from jaxforms.dpnn._search.sample import Sample

# Derivatives divide by the blocks, and a block that is only padding would be zero.
LEAST_BLOCK = 1e-300

Values = Float[np.ndarray, "candidates slots"]
BySlot = Float[np.ndarray, "candidates slots rows"]
ByBlock = Float[np.ndarray, "candidates blocks rows"]
ByRow = Float[np.ndarray, "candidates rows"]


class Batch(NamedTuple):
    """The structures of candidates. Their numbers are kept apart, as `Values`."""

    monomials: BySlot  # what each slot multiplies; zero for padding
    is_weight: Bool[np.ndarray, "candidates slots"]
    members: Float[np.ndarray, "candidates blocks slots"]  # 1 where the slot belongs to the block
    powers: Float[np.ndarray, "candidates slots blocks"]  # of each block in each term
    row_weights: ByRow

    def take(self, which: Bool[np.ndarray, "candidates"]) -> Batch:
        return Batch._make(array[which] for array in self)


class Parts(NamedTuple):
    """The pieces of the candidates at every row. None of them depends on the weights."""

    neurons: BySlot  # in the slot of a block's coefficient, just its monomial
    blocks: ByBlock


class Linearisation(NamedTuple):
    """The predictions, and their derivatives by each slot and by the value of each block."""

    prediction: ByRow
    by_slot: BySlot
    by_block: ByBlock


def pack(sample: Sample, candidates: Sequence[Candidate]) -> tuple[Batch, Values]:
    """The candidates as arrays, each padded to the most slots and blocks among them."""
    count = len(candidates)
    slots = max(candidate.slots for candidate in candidates)
    blocks = max(len(candidate.blocks) for candidate in candidates)
    values, is_weight = np.zeros((count, slots)), np.zeros((count, slots), bool)
    members, powers = np.zeros((count, blocks, slots)), np.zeros((count, slots, blocks))
    monomials, padding = [], np.zeros(sample.rows)
    for i, candidate in enumerate(candidates):
        order = list(candidate.blocks)
        for t, (monomial, raised) in enumerate(candidate.weights):
            monomials.append(sample.value(monomial))
            for block, power in raised:
                powers[i, t, order.index(block)] = power / FIRST_POWER
        used = len(candidate.weights)
        is_weight[i, :used] = True
        for f, block in enumerate(order):
            members[i, f, used : used + len(block)] = 1
            monomials += map(sample.value, block)
            used += len(block)
        values[i, :used] = candidate.values
        monomials += [padding] * (slots - used)
    batch = Batch(
        monomials=np.array(monomials).reshape(count, slots, -1),
        is_weight=is_weight,
        members=members,
        powers=powers,
        row_weights=np.array([sample.row_weights(each.relative) for each in candidates]),
    )
    return batch, values


def evaluate_parts(batch: Batch, values: Values) -> Parts:
    blocks = np.maximum(batch.members * values[:, None] @ batch.monomials, LEAST_BLOCK)
    return Parts(neurons=neuron_values(batch.monomials, blocks, batch.powers), blocks=blocks)


def linearise(batch: Batch, values: Values, parts: Parts | None = None) -> Linearisation:
    r"""Differentiate :math:`y = \sum_t w_t T_t`. Pass the `parts` if they are known already.

    .. math::
        \partial y / \partial w_t = T_t, \quad
        \partial y / \partial P_f = \sum_t w_t p_{tf} T_t / P_f, \quad
        \partial y / \partial c_{fi} = m_{fi}\, \partial y / \partial P_f
    """
    neurons, blocks = parts or evaluate_parts(batch, values)
    weights = values * batch.is_weight
    by_block = (batch.powers * weights[..., None]).mT @ neurons / blocks
    by_slot = neurons * (batch.members.mT @ by_block + batch.is_weight[..., None])
    prediction = (weights[:, None] @ neurons)[:, 0]
    return Linearisation(prediction=prediction, by_slot=by_slot, by_block=by_block)


def free_slots(batch: Batch, values: Values) -> Bool[np.ndarray, "slots"]:
    """For a batch of one: all slots but each block's largest, which only sets its scale."""
    free = np.ones(values.shape[1], bool)
    free[[np.argmax(member * values[0]) for member in batch.members[0]]] = False
    return free
