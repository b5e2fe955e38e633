"""The paper's networks: which blocks and which candidate neurons there are."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .features import Features
from .neuron import Neuron, Polynomial, Wiring
from .tables import check_count

MAX_NEURONS = 1000


class Blueprint(NamedTuple):
    """A wiring, and which of its blocks may change sign: only those that nothing divides by."""

    wiring: Wiring
    signed: np.ndarray  # (blocks,)


def _multilinear(nodes: tuple[int, ...]) -> Polynomial:
    return tuple(p for size in range(len(nodes) + 1) for p in combinations(nodes, size))


def _root(node: int, power: float) -> tuple[tuple[int, float], ...]:
    """Beside a plain factor B, this makes sign(B) |B|^power."""
    return () if power == 1 else ((node, power - 1),)


@dataclass(frozen=True)
class OneBlock:
    r"""The network of Eqs. 5-7, for d = 2 or 3 inputs.

    P is the complete multilinear polynomial. Each non-empty proper subset A of the inputs has a
    denominator that is multilinear in A, and gives the neuron

    .. math:: w_A\, P^{(|A| + 1) / d} / D_A
    """

    def blueprint(self, features: Features) -> Blueprint:
        inputs = tuple(map(features.floored, range(len(features))))
        if len(inputs) not in (2, 3):
            raise ValueError(f"OneBlock takes 2 or 3 inputs, but X has {len(inputs)}")
        subsets, top = _multilinear(inputs)[1:-1], features.node_count
        neurons = tuple(
            ((top,), (*_root(top, (len(subset) + 1) / len(inputs)), (top + 1 + i, -1.0)))
            for i, subset in enumerate(subsets)
        )
        blocks = tuple(map(_multilinear, (inputs, *subsets)))
        return Blueprint(Wiring(top, (blocks,), neurons), np.arange(len(blocks)) == 0)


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
        check_count("layers", self.layers, 1, 3)

    def _denominators(self, u: int, v: int) -> list[Polynomial]:
        first: list[Polynomial] = [((), (u,)), ((), (v,))]
        second = [((), (u,), (u, u)), ((), (v,), (v, v)), _multilinear((u, v))]
        return first + second if self.squares else first

    def blueprint(self, features: Features) -> Blueprint:
        if len(features) < 3:
            raise ValueError(
                f"MultiLayer takes 3 or more inputs, but X has {len(features)}. "
                "OneBlock takes 2, and the default trainer any number"
            )
        pairs = list(combinations(map(features.floored, range(len(features))), 2))
        count, layers = features.node_count, []
        sources: dict[int, tuple[int, int, int]] = {}  # block: its two inputs and its layer
        for level in range(1, self.layers + 1):
            squares = [((u, u), (v, v)) if self.squares else () for u, v in pairs]
            layers.append(tuple(_multilinear(p) + s for p, s in zip(pairs, squares, strict=True)))
            nodes = list(range(count, count + len(pairs)))
            sources |= {node: (*pair, level) for node, pair in zip(nodes, pairs, strict=True)}
            count += len(pairs)
            pairs = list(zip(nodes, nodes[1:] + nodes[:1], strict=True))

        denominators: list[Polynomial] = []
        neurons: list[Neuron] = []

        def walk(path: tuple[int, ...], passed: tuple[int, ...]) -> None:
            u, v, level = sources[path[-1]]
            power = 2 ** (level - 1) / (2**level - 1)
            roots = tuple(pair for node in path for pair in _root(node, power))
            for denominator in self._denominators(u, v):
                divisors = (*passed, count + len(denominators))
                neurons.append((path, roots + tuple((node, -1.0) for node in divisors)))
                denominators.append(denominator)
            if level > 1:
                walk((*path, u), (*passed, v))
                walk((*path, v), (*passed, u))

        for node in sources:
            walk((node,), ())
        if len(neurons) > MAX_NEURONS:
            raise ValueError(
                f"with {len(features)} inputs this network has {len(neurons)} neurons, over the "
                f"limit of {MAX_NEURONS}: use fewer layers or inputs, or the default trainer"
            )
        wiring = Wiring(features.node_count, (*layers, tuple(denominators)), tuple(neurons))
        levels = np.array([level for _, _, level in sources.values()] + [0] * len(denominators))
        return Blueprint(wiring, levels == self.layers)
