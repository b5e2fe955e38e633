"""From the search's candidates to the law that a model evaluates."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from jaxforms.dpnn._data.features import Features
from jaxforms.dpnn._model.neuron import Law, Neuron, Polynomial, Product, Wiring
from jaxforms.dpnn._search.candidate import Block, Candidate, Term
from jaxforms.dpnn._search.monomials import FIRST_POWER, Monomial


def to_law(
    features: Features,
    candidates: Sequence[Candidate],
    mixture: Float[np.ndarray, "*sums candidates"],
) -> Law:
    """The sums `mixture @ candidates`, as one law with the neurons of them all."""
    blocks: list[Polynomial] = []
    neurons: list[Neuron] = []
    coefficients: list[float] = []
    for candidate in candidates:
        block_nodes = {}
        for block, values in candidate.blocks.items():
            block_nodes[block] = features.node_count + len(blocks)
            blocks.append(_polynomial(features, block, floored=_needs_floor(candidate, block)))
            coefficients += values
        neurons += [_neuron(features, term, block_nodes) for term in candidate.weights]

    weights = np.concatenate([list(candidate.weights.values()) for candidate in candidates])
    shares = np.repeat(mixture, [len(candidate.weights) for candidate in candidates], axis=-1)
    layers = (tuple(blocks),) if blocks else ()
    wiring = Wiring(inputs=features.node_count, layers=layers, neurons=tuple(neurons))
    return Law(weights=weights * shares, coefficients=np.array(coefficients, float), wiring=wiring)


def _is_plain(power: int) -> bool:
    """A whole power that is not negative is safe for any input, and needs no floor."""
    return power >= 0 and power % FIRST_POWER == 0


def _needs_floor(candidate: Candidate, block: Block) -> bool:
    """Whether some term takes a root of the block or divides by it."""
    return any(
        other == block and not _is_plain(power)
        for _, raised in candidate.weights
        for other, power in raised
    )


def _plain_product(powers: Iterable[tuple[int, int]]) -> Product:
    """The nodes whose powers are plain, each repeated as often as its power says."""
    return tuple(
        node for node, power in powers if _is_plain(power) for _ in range(power // FIRST_POWER)
    )


def _node_powers(features: Features, monomial: Monomial, floored: bool) -> list[tuple[int, int]]:
    node = features.floored_node if floored else features.raw_node
    return [(node(feature), exponent) for feature, exponent in enumerate(monomial)]


def _polynomial(features: Features, block: Block, floored: bool) -> Polynomial:
    return tuple(_plain_product(_node_powers(features, monomial, floored)) for monomial in block)


def _neuron(features: Features, term: Term, block_nodes: dict[Block, int]) -> Neuron:
    """Plain powers read the features as they are, and all others read the floored ones."""
    monomial, raised = term
    of_blocks = [(block_nodes[block], power) for block, power in raised]
    raw = _node_powers(features, monomial, floored=False) + of_blocks
    floored = _node_powers(features, monomial, floored=True) + of_blocks
    return Neuron(
        plain=_plain_product(raw),
        raised=tuple(
            (node, power / FIRST_POWER) for node, power in floored if not _is_plain(power)
        ),
    )
