"""The neuron, and the law that a sum of neurons makes. NumPy and JAX run the same code.

A *node* is a numbered value: the number one, a feature, or a block. A *block* is a polynomial in
earlier nodes. A *neuron* is a product of nodes, some of them raised to a power.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxforms.dpnn._data.types import AnyArray

Product = tuple[int, ...]  # the nodes to multiply; a node that repeats is a power
Polynomial = tuple[Product, ...]
Raised = tuple[tuple[int, float], ...]  # pairs of a node and the power of its absolute value


class Neuron(NamedTuple):
    """The nodes that one neuron multiplies."""

    plain: Product  # these keep their sign
    raised: Raised  # these stand under roots or in denominators

    @property
    def nodes(self) -> Product:
        return (*self.plain, *(node for node, _ in self.raised))


def neuron_values(
    plain: Float[AnyArray, "*batch neurons rows"],
    bases: Float[AnyArray, "*batch bases rows"],
    powers: Float[AnyArray, "*#batch neurons bases"],
) -> Float[AnyArray, "*batch neurons rows"]:
    r"""The fractional polynomial terms of Eqs. 4-7, 11-13, 16 and 17, before their weights.

    .. math:: T_t = N_t \prod_f |B_f|^{p_{tf}}

    Parameters
    ----------
    plain
        :math:`N`, the part of each numerator that is under no root and may change sign.
    bases
        :math:`B`, the blocks and inputs that stand under roots or in denominators.
    powers
        :math:`p`, a fraction for a root and negative for a denominator.
    """
    xp = bases.__array_namespace__()
    logarithms = xp.log(xp.maximum(abs(bases), xp.finfo(bases.dtype).tiny))
    return plain * xp.exp(powers @ logarithms)


class _LayerIndices(NamedTuple):
    """A layer of blocks as index arrays, each padded with zeros to a rectangle."""

    products: Int[np.ndarray, "products factors"]  # the nodes of each distinct product
    picks: Int[np.ndarray, "blocks monomials"]  # the products that each block adds up
    slots: Int[np.ndarray, "blocks monomials"]  # their coefficients, counted from 1


class _NeuronIndices(NamedTuple):
    """All neurons as the index arrays from which `neuron_values` gets its arguments."""

    plain: Int[np.ndarray, "neurons factors"]
    bases: Int[np.ndarray, "bases"]
    powers: Float[np.ndarray, "neurons bases"]


def _padded(rows: Sequence[tuple[int, ...]]) -> Int[np.ndarray, "rows width"]:
    """Ragged rows filled up with index 0, which in a product is the node of the number one."""
    width = max([1, *map(len, rows)])
    return np.array([row + (0,) * (width - len(row)) for row in rows], int).reshape(-1, width)


@dataclass(frozen=True)
class Wiring:
    """Which nodes each block and each neuron reads.

    The nodes are numbered: first the `inputs` that `Features.nodes` supplies, then the blocks,
    layer by layer. A block is a polynomial in the nodes of earlier layers.
    """

    inputs: int
    layers: tuple[tuple[Polynomial, ...], ...]
    neurons: tuple[Neuron, ...]

    @cached_property
    def blocks(self) -> tuple[Polynomial, ...]:
        return tuple(block for layer in self.layers for block in layer)

    @cached_property
    def starts(self) -> Int[np.ndarray, "blocks+1"]:
        """Where the coefficients of each block begin, and last where they all end."""
        return np.cumsum([0, *map(len, self.blocks)])

    @cached_property
    def nodes_read(self) -> frozenset[int]:
        """The nodes that some block or neuron reads."""
        products = [product for block in self.blocks for product in block]
        return frozenset().union(*products, *(neuron.nodes for neuron in self.neurons))

    @cached_property
    def _layer_indices(self) -> list[_LayerIndices]:
        indices, first_block = [], 0
        for layer in self.layers:
            products = sorted({product for block in layer for product in block})
            picks = [tuple(map(products.index, block)) for block in layer]
            slots = [
                tuple(range(start + 1, start + 1 + len(block)))
                for start, block in zip(self.starts[first_block:], layer, strict=False)
            ]
            indices.append(
                _LayerIndices(
                    products=_padded(products), picks=_padded(picks), slots=_padded(slots)
                )
            )
            first_block += len(layer)
        return indices

    @cached_property
    def _neuron_indices(self) -> _NeuronIndices:
        # Node 0 is always among the bases, so that the array is never empty.
        bases = sorted({0, *(node for neuron in self.neurons for node, _ in neuron.raised)})
        powers = np.zeros((len(self.neurons), len(bases)))
        for row, neuron in zip(powers, self.neurons, strict=True):
            for node, power in neuron.raised:
                row[bases.index(node)] += power
        plain = _padded([neuron.plain for neuron in self.neurons])
        return _NeuronIndices(plain=plain, bases=np.array(bases), powers=powers)

    def terms(
        self,
        coefficients: Float[AnyArray, "*batch coefficients"],
        nodes: Float[AnyArray, "inputs rows"],
    ) -> Float[AnyArray, "*batch neurons rows"]:
        """The value of every neuron."""
        xp = nodes.__array_namespace__()
        batch = coefficients.shape[:-1]
        # A zero in front is the coefficient of the padding in `slots`.
        padded = xp.concatenate([xp.zeros((*batch, 1), coefficients.dtype), coefficients], -1)
        nodes = xp.broadcast_to(nodes, batch + nodes.shape)
        for layer in self._layer_indices:
            monomials = nodes[..., layer.products, :].prod(-2)[..., layer.picks, :]
            blocks = (padded[..., layer.slots][..., None, :] @ monomials)[..., 0, :]
            nodes = xp.concatenate([nodes, blocks], -2)
        neurons = self._neuron_indices
        return neuron_values(
            plain=nodes[..., neurons.plain, :].prod(-2),
            bases=nodes[..., neurons.bases, :],
            powers=neurons.powers,
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Law:
    """A weighted sum of neurons, as a pytree.

    `weights` has shape (neurons,), or (sums, neurons) for several sums of the same neurons.
    `coefficients` lists those of all blocks, in the order of the `wiring`.
    """

    weights: Float[AnyArray, "*sums neurons"]
    coefficients: Float[AnyArray, "*batch coefficients"]
    wiring: Wiring = field(metadata={"static": True})

    def __call__(self, nodes: Float[AnyArray, "inputs rows"]) -> Float[AnyArray, "*sums rows"]:
        return self.weights @ self.wiring.terms(self.coefficients, nodes)
