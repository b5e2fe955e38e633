"""A population of networks that share one wiring, and how it breeds."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxforms.dpnn._evolution.networks import Blueprint

# The paper draws every weight and coefficient from this range at the start.
FIRST_GENES = (0.5, 1.5)
# The least constant of a divisor: at zero, a whole block could vanish and make a pole.
LEAST_CONSTANT = 1e-9
# Each trial moves towards one of this share of the best members, and of no fewer than two.
ELITE_SHARE, LEAST_ELITE = 0.2, 2
# The length of each trial's move is drawn from this range, so that no one scale has to suit.
STEP_RANGE = (0.4, 1.0)
# The share of the genes that take the move. It is high because coefficients only work together.
GENE_CROSSOVER = 0.9
# A trial takes each neuron's state from its leader or from its parent, with even chances.
MASK_CROSSOVER = 0.5
# A trial switches one neuron on average. In a small network that would spoil most trials, so the
# chance for each neuron is no more than this.
MAX_FLIP_CHANCE = 1 / 20

Errors = Float[np.ndarray, "members"]
Bounds = Float[np.ndarray, "genes"]


class Population(NamedTuple):
    """The genes of a member are the weights of all neurons, then the coefficients of all blocks."""

    genes: Float[np.ndarray, "members genes"]
    masks: Bool[np.ndarray, "members neurons"]  # which neurons are active


def lower_bounds(blueprint: Blueprint) -> Bounds:
    """The least value of each gene. Only a block that something divides by has any."""
    wiring, signed = blueprint.wiring, blueprint.signed
    coefficients = np.where(np.repeat(signed, np.diff(wiring.starts)), -np.inf, 0.0)
    constants_of_divisors = wiring.starts[:-1][~signed]
    coefficients[constants_of_divisors] = LEAST_CONSTANT
    return np.concatenate([np.full(len(wiring.neurons), -np.inf), coefficients])


def first_generation(
    rng: np.random.Generator, *, members: int, genes: int, neurons: int, active: int
) -> Population:
    """Random members, with `active` neurons on average and at least one each."""
    values = rng.uniform(*FIRST_GENES, (members, genes))
    masks = rng.random((members, neurons)) < active / neurons
    masks[~masks.any(1), 0] = True
    return Population(genes=values, masks=masks)


def offspring(
    rng: np.random.Generator, parents: Population, errors: Errors, bounds: Bounds
) -> Population:
    """One trial per member: current-to-best/1 for the genes, crossover and flips for the mask."""
    genes, masks = parents
    members, neurons = masks.shape
    elite = np.argsort(errors)[: max(LEAST_ELITE, int(ELITE_SHARE * members))]
    leaders = rng.choice(elite, members)

    # The difference of two distinct members scales the move to the population's own spread.
    first = rng.integers(members, size=members)
    second = (first + rng.integers(1, members, size=members)) % members
    step = rng.uniform(*STEP_RANGE, (members, 1))
    mutants = genes + step * (genes[leaders] - genes + genes[first] - genes[second])
    new_genes = np.where(rng.random(genes.shape) < GENE_CROSSOVER, mutants, genes)

    new_masks = np.where(rng.random(masks.shape) < MASK_CROSSOVER, masks[leaders], masks)
    new_masks ^= rng.random(masks.shape) < min(1 / neurons, MAX_FLIP_CHANCE)
    return Population(genes=np.maximum(new_genes, bounds), masks=new_masks)
