"""The paper's trainer: differential evolution of coefficients, genetic selection of neurons."""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxforms.dpnn._data.features import Features
from jaxforms.dpnn._data.types import Columns, PerRow, Report
from jaxforms.dpnn._evolution.checks import check_count
from jaxforms.dpnn._evolution.networks import MultiLayer, OneBlock, default_network
from jaxforms.dpnn._evolution.population import (
    Errors,
    Population,
    first_generation,
    lower_bounds,
    offspring,
)
from jaxforms.dpnn._evolution.pruning import active_part
from jaxforms.dpnn._model.neuron import Law, Wiring

# Data are scaled to the size of the paper's, for which a start in U(0.5, 1.5) was chosen.
# Three layers of squares reach the eighth power of that, so those networks get data of size one.
PAPER_SIZE = 200.0
# A trial is bred from four members: its parent, a leader, and two whose difference it adds.
MIN_POPULATION = 4
# Every generation holds all genes of all members, so this bounds the memory.
MAX_POPULATION = 10_000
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
        check_count("generations", self.generations, least=1)
        check_count("population", self.population, least=MIN_POPULATION, most=MAX_POPULATION)
        check_count("seed", self.seed, least=0)
        check_count("active", self.active, least=1)
        if not (isinstance(self.tolerance, Real) and self.tolerance >= 0):
            raise ValueError(f"tolerance must be zero or positive, not {self.tolerance!r}")

    @property
    def _data_size(self) -> float:
        """The root mean square to which the network's inputs and output are scaled."""
        return 1.0 if isinstance(self.network, MultiLayer) and self.network.squares else PAPER_SIZE

    def _features(self, X: Columns) -> Features:
        return Features.all_positive(X, self._data_size)

    def _train(self, features: Features, X: Columns, y: PerRow, report: Report) -> tuple[Law, None]:
        """The best member's law for a y of size one. This trainer has no doubt to give with it."""
        blueprint = (self.network or default_network(len(features)))._blueprint(features)
        wiring, bounds = blueprint.wiring, lower_bounds(blueprint)
        chunks = _chunks(features.nodes(X), y, numbers_per_row=self.population * len(bounds))
        rng = np.random.default_rng(self.seed)

        members = first_generation(
            rng,
            members=self.population,
            genes=len(bounds),
            neurons=len(wiring.neurons),
            active=self.active,
        )
        errors = _errors(self._laws(members, wiring), chunks)
        for generation in range(self.generations):
            if errors.min() < self.tolerance:
                break
            trials = offspring(rng, members, errors, bounds)
            trial_errors = _errors(self._laws(trials, wiring), chunks)
            # A trial wins a tie, so that the genes of inactive neurons can drift.
            wins = trial_errors <= errors
            members.genes[wins] = trials.genes[wins]
            members.masks[wins] = trials.masks[wins]
            errors[wins] = trial_errors[wins]
            report((generation + 1) / self.generations)

        laws, best = self._laws(members, wiring), np.argmin(errors)
        law = Law(
            weights=laws.weights[best, 0], coefficients=laws.coefficients[best], wiring=wiring
        )
        return active_part(law, members.masks[best]), None

    def _laws(self, members: Population, wiring: Wiring) -> Law:
        """A batch of laws of one sum each: the mean of a member's active neurons (Eq. 14)."""
        neurons = len(wiring.neurons)
        active_count = members.masks.sum(-1, keepdims=True)
        weights = members.genes[:, :neurons] * members.masks / (self._data_size * active_count)
        return Law(weights=weights[:, None], coefficients=members.genes[:, neurons:], wiring=wiring)


class _Chunk(NamedTuple):
    """A part of the training rows."""

    nodes: Float[np.ndarray, "nodes rows"]
    y: PerRow


def _chunks(
    nodes: Float[np.ndarray, "nodes rows"], y: PerRow, numbers_per_row: int
) -> list[_Chunk]:
    count = min(len(y), 1 + len(y) * numbers_per_row // CHUNK_NUMBERS)
    parts = zip(np.array_split(nodes, count, axis=1), np.array_split(y, count), strict=True)
    return [_Chunk(nodes=some_nodes, y=some_y) for some_nodes, some_y in parts]


def _errors(laws: Law, chunks: list[_Chunk]) -> Errors:
    """The root mean square error of each member; infinite if it overflows or has no neuron."""
    squares = sum(((laws(chunk.nodes)[:, 0] - chunk.y) ** 2).sum(1) for chunk in chunks)
    rows = sum(len(chunk.y) for chunk in chunks)
    return np.nan_to_num(np.sqrt(squares / rows), nan=np.inf, posinf=np.inf)
