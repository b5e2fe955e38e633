"""The neuron, and the law that a sum of neurons makes. NumPy and JAX run the same code."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np

Array = Any  # a NumPy or JAX array
Product = tuple[int, ...]  # the nodes to multiply; a node that repeats is a power
Polynomial = tuple[Product, ...]
Neuron = tuple[Product, tuple[tuple[int, float], ...]]  # a product, and (node, power) pairs


def neuron(plain: Array, bases: Array, powers: Array) -> Array:
    r"""The fractional polynomial term of Eqs. 4-7, 11-13, 16 and 17, before its weight.

    .. math:: T_t = N_t \prod_f |B_f|^{p_{tf}}

    Parameters
    ----------
    plain : (..., terms, rows)
        :math:`N`, the part of each numerator that is under no root and may change sign.
    bases : (..., bases, rows)
        :math:`B`, the blocks and inputs that stand under roots or in denominators.
    powers : (..., terms, bases)
        :math:`p`, a fraction for a root and negative for a denominator.
    """
    xp = bases.__array_namespace__()
    return plain * xp.exp(powers @ xp.log(xp.maximum(abs(bases), xp.finfo(bases.dtype).tiny)))


def pad(products: Sequence[Product]) -> np.ndarray:
    """Products as the rows of an index array, filled up with node 0, which is the number one."""
    width = max([1, *map(len, products)])
    return np.array([p + (0,) * (width - len(p)) for p in products], int).reshape(-1, width)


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
    def starts(self) -> np.ndarray:
        """Where the coefficients of each block begin, and last where they all end."""
        return np.cumsum([0, *map(len, self.blocks)])

    @cached_property
    def nodes_read(self) -> frozenset[int]:
        """The nodes that some block or neuron reads."""
        products = [product for block in self.blocks for product in block]
        products += [(*plain, *(node for node, _ in raised)) for plain, raised in self.neurons]
        return frozenset().union(*products)

    @cached_property
    def _layer_indices(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Per layer: its distinct products, and each block's products and coefficients."""
        indices, first = [], 0
        for layer in self.layers:
            products = sorted({product for block in layer for product in block})
            # Coefficients count from 1 here, so that padding picks a zero.
            slots = [
                tuple(range(start + 1, start + 1 + len(block)))
                for start, block in zip(self.starts[first:], layer, strict=False)
            ]
            picks = [tuple(map(products.index, block)) for block in layer]
            indices.append((pad(products), pad(picks), pad(slots)))
            first += len(layer)
        return indices

    @cached_property
    def _neuron_indices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bases = sorted({0, *(node for _, raised in self.neurons for node, _ in raised)})
        powers = np.zeros((len(self.neurons), len(bases)))
        for row, (_, raised) in zip(powers, self.neurons, strict=True):
            for node, power in raised:
                row[bases.index(node)] += power
        return pad([plain for plain, _ in self.neurons]), np.array(bases), powers

    def terms(self, coefficients: Array, nodes: Array) -> Array:
        """Every neuron, (..., neurons, rows), from (..., coefficients) and (inputs, rows)."""
        xp = nodes.__array_namespace__()
        batch = coefficients.shape[:-1]
        padded = xp.concatenate([xp.zeros((*batch, 1), coefficients.dtype), coefficients], -1)
        nodes = xp.broadcast_to(nodes, batch + nodes.shape)
        for products, picks, slots in self._layer_indices:
            monomials = nodes[..., products, :].prod(-2)[..., picks, :]
            blocks = (padded[..., slots][..., None, :] @ monomials)[..., 0, :]
            nodes = xp.concatenate([nodes, blocks], -2)
        plain, bases, powers = self._neuron_indices
        return neuron(nodes[..., plain, :].prod(-2), nodes[..., bases, :], powers)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Law:
    """A weighted sum of neurons, as a pytree.

    `weights` has shape (neurons,), or (sums, neurons) for several sums of the same neurons.
    `coefficients` lists those of all blocks, in the order of the wiring.
    """

    weights: Array
    coefficients: Array
    wiring: Wiring = field(metadata={"static": True})

    def __call__(self, nodes: Array) -> Array:
        return self.weights @ self.wiring.terms(self.coefficients, nodes)
