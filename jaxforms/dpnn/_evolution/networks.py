"""The paper's networks: which blocks and which candidate neurons there are."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxforms.dpnn._data.features import Features
from jaxforms.dpnn._evolution.checks import check_count
from jaxforms.dpnn._model.neuron import Neuron, Polynomial, Product, Raised, Wiring

# Every generation evaluates every neuron, active or not, so more would train for too long.
MAX_NEURONS = 1000
# The exponent e of Eqs. 11-13, by the layer in which a walk ends. The paper goes no deeper.
LAYER_EXPONENTS = {1: 1.0, 2: 2 / 3, 3: 4 / 7}
MAX_LAYERS = max(LAYER_EXPONENTS)
# Two inputs make a single block, which leaves a second layer nothing to pair.
MULTILAYER_INPUTS = 3


class Blueprint(NamedTuple):
    """A wiring, and which of its blocks may change sign: only those that nothing divides by."""

    wiring: Wiring
    signed: Bool[np.ndarray, "blocks"]


class _Pair(NamedTuple):
    """The two nodes that a block of `MultiLayer` reads, and its layer, counted from 1."""

    u: int
    v: int
    layer: int


@dataclass(frozen=True)
class OneBlock:
    r"""The network of Eqs. 5-7, for d = 2 or 3 inputs.

    P is the complete multilinear polynomial. Each non-empty proper subset A of the inputs has a
    denominator that is multilinear in A, and gives the neuron

    .. math:: w_A\, P^{(|A| + 1) / d} / D_A
    """

    def _blueprint(self, features: Features) -> Blueprint:
        inputs = _input_nodes(features)
        if len(inputs) not in (2, 3):
            raise ValueError(f"OneBlock takes 2 or 3 inputs, but X has {len(inputs)}")
        subsets = _multilinear(inputs)[1:-1]
        # The first block is the numerator P, and the denominators follow it.
        blocks = tuple(map(_multilinear, (inputs, *subsets)))
        numerator = features.node_count
        neurons = tuple(
            Neuron(
                plain=(numerator,),
                raised=(*_root(numerator, (len(subset) + 1) / len(inputs)), (denominator, -1.0)),
            )
            for denominator, subset in enumerate(subsets, numerator + 1)
        )
        wiring = Wiring(inputs=features.node_count, layers=(blocks,), neurons=neurons)
        return Blueprint(wiring=wiring, signed=np.arange(len(blocks)) == 0)


@dataclass(frozen=True)
class MultiLayer:
    r"""The backward network of Fig. 3 and Eqs. 11-17, for 3 or more inputs.

    Layer 1 has a block for each pair of inputs. Later layers are as wide, and pair neighbouring
    blocks. A neuron walks from a block :math:`B_0` down r layers, each time to one input
    :math:`B_j` and past the other, :math:`S_j`, and ends in a denominator in the inputs of
    :math:`B_r`:

    .. math:: w\, B_0^e \prod_{j=1}^r \frac{B_j^e}{S_j} \Big/ D

    The exponent e is 1, 2/3 or 4/7 when :math:`B_r` lies in layer 1, 2 or 3.

    Parameters
    ----------
    layers
        1, 2 or 3.
    squares
        Whether blocks hold squares (Eq. 2), and denominators take the forms of Eqs. 16 and 17.
    """

    layers: int = 3
    squares: bool = False

    def __post_init__(self) -> None:
        check_count("layers", self.layers, least=1, most=MAX_LAYERS)

    def _blueprint(self, features: Features) -> Blueprint:
        if len(features) < MULTILAYER_INPUTS:
            raise ValueError(
                f"MultiLayer takes 3 or more inputs, but X has {len(features)}. "
                "OneBlock takes 2, and the default trainer any number"
            )
        pairs = self._pairs(features)
        layers = [
            tuple(self._polynomial(pair) for pair in pairs.values() if pair.layer == layer)
            for layer in range(1, self.layers + 1)
        ]
        neurons, denominators = self._neurons(pairs, first_denominator=max(pairs) + 1)
        if len(neurons) > MAX_NEURONS:
            raise ValueError(
                f"with {len(features)} inputs this network has {len(neurons)} neurons, over the "
                f"limit of {MAX_NEURONS}: use fewer layers or inputs, or the default trainer"
            )
        wiring = Wiring(inputs=features.node_count, layers=(*layers, denominators), neurons=neurons)
        in_last_layer = [pair.layer == self.layers for pair in pairs.values()]
        return Blueprint(
            wiring=wiring, signed=np.array(in_last_layer + [False] * len(denominators))
        )

    def _pairs(self, features: Features) -> dict[int, _Pair]:
        """What each block reads, by the block's own node."""
        pairs: dict[int, _Pair] = {}
        sources = list(combinations(_input_nodes(features), 2))
        for layer in range(1, self.layers + 1):
            first = features.node_count + len(pairs)
            nodes = list(range(first, first + len(sources)))
            for node, (u, v) in zip(nodes, sources, strict=True):
                pairs[node] = _Pair(u=u, v=v, layer=layer)
            # In the next layer each block is paired with its neighbour, in a ring.
            sources = list(zip(nodes, nodes[1:] + nodes[:1], strict=True))
        return pairs

    def _polynomial(self, pair: _Pair) -> Polynomial:
        squares = ((pair.u, pair.u), (pair.v, pair.v)) if self.squares else ()
        return _multilinear((pair.u, pair.v)) + squares

    def _denominators(self, pair: _Pair) -> list[Polynomial]:
        u, v = pair.u, pair.v
        linear: list[Polynomial] = [((), (u,)), ((), (v,))]
        quadratic = [((), (u,), (u, u)), ((), (v,), (v, v)), _multilinear((u, v))]
        return linear + quadratic if self.squares else linear

    def _neurons(
        self, pairs: dict[int, _Pair], first_denominator: int
    ) -> tuple[tuple[Neuron, ...], tuple[Polynomial, ...]]:
        """A neuron for each walk and each form of denominator, and the denominator of each."""
        neurons: list[Neuron] = []
        denominators: list[Polynomial] = []
        for start in pairs:
            for visited, passed in _walks(pairs, visited=(start,), passed=()):
                end = pairs[visited[-1]]
                exponent = LAYER_EXPONENTS[end.layer]
                roots = tuple(factor for node in visited for factor in _root(node, exponent))
                for denominator in self._denominators(end):
                    divisors = (*passed, first_denominator + len(denominators))
                    raised = roots + tuple((node, -1.0) for node in divisors)
                    neurons.append(Neuron(plain=visited, raised=raised))
                    denominators.append(denominator)
        return tuple(neurons), tuple(denominators)


def default_network(inputs: int) -> OneBlock | MultiLayer:
    return OneBlock() if inputs < MULTILAYER_INPUTS else MultiLayer()


def _walks(
    pairs: dict[int, _Pair], visited: Product, passed: Product
) -> Iterator[tuple[Product, Product]]:
    """This walk and all that continue it downwards, as the blocks visited and those passed by."""
    yield visited, passed
    u, v, layer = pairs[visited[-1]]
    if layer > 1:
        yield from _walks(pairs, visited=(*visited, u), passed=(*passed, v))
        yield from _walks(pairs, visited=(*visited, v), passed=(*passed, u))


def _input_nodes(features: Features) -> Product:
    """Any input may end in a denominator, so the networks read the floored ones."""
    return tuple(map(features.floored_node, range(len(features))))


def _multilinear(nodes: Product) -> Polynomial:
    """The products of all subsets of `nodes`, from the empty one to the full one."""
    return tuple(subset for size in range(len(nodes) + 1) for subset in combinations(nodes, size))


def _root(node: int, power: float) -> Raised:
    """Beside a plain factor B, this makes sign(B) |B|^power."""
    return () if power == 1 else ((node, power - 1),)
