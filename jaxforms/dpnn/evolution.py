"""The paper's trainer: differential evolution of coefficients, genetic selection of neurons."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from .features import Features
from .networks import MultiLayer, OneBlock
from .neuron import Law, Wiring
from .tables import check_count

# The least coefficient of a divisor: at zero, a whole block could vanish and make a pole.
LEAST_CONSTANT = 1e-9
# Data are scaled to the size of the paper's, for which a start in U(0.5, 1.5) was chosen.
# Three layers of squares reach the eighth power of that, so those networks get data of size one.
PAPER_SIZE = 200.0
CROSSOVER = 0.9
# Each trial moves towards one of this share of the best members.
ELITE = 0.2
# Numbers per array when the population is evaluated on a part of the rows.
CHUNK_NUMBERS = 500_000


@dataclass(frozen=True)
class Evolution:
    """Train one of the paper's networks in the paper's way.

    Every member of the population has all weights and coefficients, first drawn from
    U(0.5, 1.5), and a mask of active neurons. Its output is their mean (Eq. 14).

    Parameters
    ----------
    network
        By default `OneBlock()` for two inputs and `MultiLayer()` for more.
    generations, population, seed
        The same seed gives the same model.
    tolerance
        Stop once the training error, relative to the size of y, is below this.
    active
        How many neurons a member starts with, on average.
    """

    network: OneBlock | MultiLayer | None = None
    generations: int = 3000
    population: int = 40
    seed: int = 0
    tolerance: float = 1e-12
    active: int = 3

    def __post_init__(self) -> None:
        if not isinstance(self.network, OneBlock | MultiLayer | None):
            raise TypeError(f"network must be OneBlock() or MultiLayer(), not {self.network!r}")
        check_count("generations", self.generations, 1)
        check_count("population", self.population, 4, 10_000)
        check_count("seed", self.seed, 0)
        check_count("active", self.active, 1)
        if not (isinstance(self.tolerance, Real) and self.tolerance >= 0):
            raise ValueError(f"tolerance must be zero or positive, not {self.tolerance!r}")

    @property
    def _size(self) -> float:
        return 1.0 if isinstance(self.network, MultiLayer) and self.network.squares else PAPER_SIZE

    def features(self, X: np.ndarray) -> Features:
        return Features.all_positive(X, self._size)

    def train(
        self, features: Features, X: np.ndarray, y: np.ndarray, report: Callable[[float], None]
    ) -> tuple[Law, None]:
        network = self.network or (OneBlock() if len(features) < 3 else MultiLayer())
        wiring, signed = network.blueprint(features)
        neurons, rng = len(wiring.neurons), np.random.default_rng(self.seed)
        least = np.where(np.repeat(signed, np.diff(wiring.starts)), -np.inf, 0.0)
        least[wiring.starts[:-1][~signed]] = LEAST_CONSTANT
        least = np.concatenate([np.full(neurons, -np.inf), least])
        parts = min(len(y), 1 + len(y) * self.population * len(least) // CHUNK_NUMBERS)
        chunks = list(
            zip(np.array_split(features.nodes(X), parts, 1), np.array_split(y, parts), strict=True)
        )

        def mean_weights(genes: np.ndarray, masks: np.ndarray) -> np.ndarray:
            return genes[..., :neurons] * masks / (self._size * masks.sum(-1, keepdims=True))

        def errors(genes: np.ndarray, masks: np.ndarray) -> np.ndarray:
            law = Law(mean_weights(genes, masks)[:, None], genes[:, neurons:], wiring)
            squares = sum(((law(nodes)[:, 0] - part) ** 2).sum(1) for nodes, part in chunks)
            return np.nan_to_num(np.sqrt(squares / len(y)), nan=np.inf, posinf=np.inf)

        genes = rng.uniform(0.5, 1.5, (self.population, len(least)))
        masks = rng.random((self.population, neurons)) < self.active / neurons
        masks[~masks.any(1), 0] = True
        error = errors(genes, masks)
        for generation in range(self.generations):
            if error.min() < self.tolerance:
                break
            new_genes, new_masks = _offspring(rng, genes, masks, error)
            new_genes = np.maximum(new_genes, least)
            new_error = errors(new_genes, new_masks)
            wins = new_error <= error
            genes[wins], masks[wins] = new_genes[wins], new_masks[wins]
            error[wins] = new_error[wins]
            report((generation + 1) / self.generations)
        best = np.argmin(error)
        law = Law(mean_weights(genes[best], masks[best]), genes[best, neurons:], wiring)
        return _active_part(law, masks[best]), None


def _offspring(
    rng: np.random.Generator, genes: np.ndarray, masks: np.ndarray, error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One trial per member: current-to-best/1 for the genes, crossover and flips for the mask."""
    count = len(genes)
    leaders = rng.choice(np.argsort(error)[: max(2, int(ELITE * count))], count)
    first = rng.integers(count, size=count)
    second = (first + rng.integers(1, count, size=count)) % count
    step = rng.uniform(0.4, 1.0, (count, 1))
    mutant = genes + step * (genes[leaders] - genes + genes[first] - genes[second])
    new_genes = np.where(rng.random(genes.shape) < CROSSOVER, mutant, genes)
    new_masks = np.where(rng.random(masks.shape) < 0.5, masks[leaders], masks)
    new_masks ^= rng.random(masks.shape) < 1 / max(masks.shape[1], 20)
    return new_genes, new_masks


def _active_part(law: Law, mask: np.ndarray) -> Law:
    """The law without its inactive neurons, and without the blocks that only they read."""
    wiring = law.wiring
    neurons = tuple(n for n, active in zip(wiring.neurons, mask, strict=True) if active)
    needed = set(Wiring(wiring.inputs, (), neurons).nodes_read)
    for index, block in reversed(list(enumerate(wiring.blocks, wiring.inputs))):
        if index in needed:
            needed.update(*block)
    new = {old: i for i, old in enumerate(sorted(needed | set(range(wiring.inputs))))}

    def renumbered(product: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(new[node] for node in product)

    layers, first = [], wiring.inputs
    for layer in wiring.layers:
        kept = [block for node, block in enumerate(layer, first) if node in needed]
        layers += [tuple(tuple(map(renumbered, block)) for block in kept)] if kept else []
        first += len(layer)
    neurons = tuple(
        (renumbered(plain), tuple((new[node], p) for node, p in raised))
        for plain, raised in neurons
    )
    used = [node in needed for node in range(wiring.inputs, first)]
    coefficients = law.coefficients[np.repeat(used, np.diff(wiring.starts))]
    return Law(law.weights[mask], coefficients, Wiring(wiring.inputs, tuple(layers), neurons))
