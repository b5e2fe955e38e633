"""A trained network, cut down to the neurons that are active."""

import numpy as np
from jaxtyping import Bool

from jaxforms.dpnn._model.neuron import Law, Neuron, Product, Wiring


def active_part(law: Law, active: Bool[np.ndarray, "neurons"]) -> Law:
    """The law without its inactive neurons, and without the blocks that only they read."""
    wiring = law.wiring
    neurons = [neuron for neuron, is_on in zip(wiring.neurons, active, strict=True) if is_on]
    needed = _needed_nodes(wiring, neurons)
    block_is_needed = [wiring.inputs + block in needed for block in range(len(wiring.blocks))]
    return Law(
        weights=law.weights[active],
        coefficients=law.coefficients[np.repeat(block_is_needed, np.diff(wiring.starts))],
        wiring=_renumbered(wiring, neurons, needed),
    )


def _needed_nodes(wiring: Wiring, neurons: list[Neuron]) -> set[int]:
    """All inputs, and the blocks that `neurons` read directly or through other blocks."""
    needed = set(range(wiring.inputs)).union(*(neuron.nodes for neuron in neurons))
    # A block reads only earlier nodes, so one pass from the last block finds them all.
    for node, block in reversed(list(enumerate(wiring.blocks, wiring.inputs))):
        if node in needed:
            needed.update(*block)
    return needed


def _renumbered(wiring: Wiring, neurons: list[Neuron], needed: set[int]) -> Wiring:
    """The wiring of `neurons` on the `needed` nodes alone, which are numbered without gaps."""
    new_number = {old: new for new, old in enumerate(sorted(needed))}

    def moved(product: Product) -> Product:
        return tuple(new_number[node] for node in product)

    layers, first_node = [], wiring.inputs
    for layer in wiring.layers:
        kept = [block for node, block in enumerate(layer, first_node) if node in needed]
        if kept:
            layers.append(tuple(tuple(map(moved, block)) for block in kept))
        first_node += len(layer)
    moved_neurons = tuple(
        Neuron(
            plain=moved(neuron.plain),
            raised=tuple((new_number[node], power) for node, power in neuron.raised),
        )
        for neuron in neurons
    )
    return Wiring(inputs=wiring.inputs, layers=tuple(layers), neurons=moved_neurons)
