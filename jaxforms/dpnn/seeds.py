"""First guesses. Many laws become linear regressions once y is transformed.

==================================  ==========================================
Law                                 Linear in the coefficients
==================================  ==========================================
y = sum of monomials                y
y = N / D                           y = N - y (D - 1)
y = P^p                             y^(1/p)
y = monomial * P^p * Q^q            ln y, with P and Q from a grid of binomials
==================================  ==========================================
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from .sample import Sample
from .structure import ONE, POWER_PRICES, Draft, Monomial, exponent_price, times
from .subsets import best_subsets

# Subsets of each size that become candidates.
KEPT = 6
# The sizes stop growing after this many that score worse than a smaller one.
PATIENCE = 3
BLOCK_DEPTH, RATIO_DEPTH = 7, 9
# With more features than this, a regression per factor in front of a block costs too much.
FRONT_FEATURES = 6


def _subsets(
    columns: np.ndarray,
    target: np.ndarray,
    prices: np.ndarray,
    positive: np.ndarray | bool,
    depth: int,
    width: int,
    kept: int = KEPT,
    patience: float = PATIENCE,
) -> Iterator[list[tuple[int, float]]]:
    """The best few subsets of each size, as (column, coefficient) pairs."""
    best, waited = np.inf, 0
    prices = prices + np.log(len(target))
    depth = min(depth, len(target) - 1)
    for chosen, values, scores in best_subsets(columns, target, prices, positive, depth, width):
        for indices, row in zip(chosen[:kept].tolist(), values[:kept].tolist(), strict=True):
            yield [(i, c) for i, c in zip(indices, row, strict=True) if c]
        best, waited = (scores[0], 0) if scores[0] < best else (best, waited + 1)
        if waited == patience:
            return


def sums(sample: Sample, width: int, relative: bool, degree: int | None) -> Iterator[Draft]:
    """Sums of any monomials, or of those of a polynomial of the given degree."""
    library, weights = sample.term_library.up_to(degree), sample.row_weights[int(relative)]
    columns, target = library.values * weights, sample.y * weights
    # In a long sum of like terms, none pays for itself until nearly all are there.
    depth, patience = sample.most_parameters, np.inf if degree in (1, 2) else PATIENCE
    for subset in _subsets(columns, target, library.prices, False, depth, width, KEPT, patience):
        yield Draft([(library.monomials[i], {}) for i, _ in subset], [], relative)


def _ratios(sample: Sample, width: int, relative: bool, degree: int | None) -> Iterator[Draft]:
    """N / D. Positive coefficients in D - 1 rule out the empty solution N = D = 0."""
    top, bottom = sample.term_library.up_to(degree), sample.block_library.up_to(degree)
    split, weights = len(top.monomials), sample.row_weights[int(relative)]
    prices = np.concatenate([top.prices, bottom.prices])
    positive = np.arange(len(prices)) >= split
    # D need not have a constant, so in a polynomial D each linear term may take its place.
    for lead in range(1 if degree is None else len(bottom.up_to(1).monomials)):
        held = bottom.monomials.index(bottom.up_to(1).monomials[lead])
        scaled = weights / np.sqrt(bottom.values[held] + 0.1)
        columns = np.concatenate([top.values, -sample.y * bottom.values]) * scaled
        target = -columns[split + held]
        columns[split + held] = 0
        for subset in _subsets(columns, target, prices, positive, RATIO_DEPTH, width, 3):
            block = {bottom.monomials[i - split]: abs(c) for i, c in subset if i >= split}
            terms = [(top.monomials[i], {0: -ONE}) for i, _ in subset if i < split]
            yield Draft(terms, [{bottom.monomials[held]: 1.0, **block}], relative)


def _mixtures(sample: Sample, width: int, relative: bool, centred: bool) -> Iterator[Draft]:
    """Sums of monomials and of neurons that have a binomial of their own.

    Beside their means, the parts of a sum are too small to be picked one by one, unless `centred`.
    """
    neurons, weights = sample.simple_neurons, sample.row_weights[int(relative)]
    columns, target = neurons.values * weights, sample.y * weights
    if centred:
        unit = weights / np.linalg.norm(weights)
        columns, target = (a - (a @ unit)[..., None] * unit for a in (columns, target))
    depth, width = (2, 4 * width) if centred else (4, width)
    for subset in _subsets(columns, target, neurons.prices, False, depth, width, 5 * KEPT):
        draft = Draft([], [], relative)
        for i, _ in subset:
            draft = neurons.added(draft, i)
        yield draft


def _telling_rows(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The rows where y is not zero, and which features are not zero in any of those."""
    rows = abs(sample.y) > 1e-12
    return rows, (sample.raw[:, rows] != 0).all(1)


def _powers(
    sample: Sample, width: int, relative: bool, power: int, front: Monomial | None = None
) -> Iterator[Draft]:
    """One block to a power: a quadratic behind the monomial `front`, or else any block.

    Its monomials may then divide, which also gives it a factor in front.
    """
    rows, divisible = _telling_rows(sample)
    library = sample.library(sample.block_exponents(divisible))
    size = abs(sample.y[rows])
    # This turns a residual in the transformed y back into one in y, to first order.
    target = size * sample.row_weights[int(relative), rows]
    if front:
        library, size = library.up_to(2), size / abs(sample.value(front)[rows])
    columns = library.values[:, rows] * (target / size ** (ONE / power))
    for subset in _subsets(columns, target, library.prices, True, BLOCK_DEPTH, width):
        if subset:
            block = {library.monomials[i]: abs(c) for i, c in subset}
            yield Draft([(front or sample.one, {0: power})], [block], relative)


def _round_exponents(exponents: np.ndarray) -> np.ndarray:
    """The nearest simple exponents, in sixths."""
    options = np.arange(-4 * ONE, 4 * ONE + 1)
    prices = np.array([exponent_price(e) for e in options.tolist()])
    return options[np.argmin((exponents[:, None] * ONE - options) ** 2 + 0.2 * prices, axis=1)]


def _products(sample: Sample, width: int, relative: bool) -> Iterator[Draft]:
    """A monomial with any exponents, times up to two binomials 1 + c m to a power."""
    rows, usable = _telling_rows(sample)
    if rows.sum() < usable.sum() + 3:
        return
    weights = abs(sample.y[rows]) * sample.row_weights[int(relative), rows]
    logs = np.vstack([np.ones(rows.sum()), sample.logs[usable][:, rows]]) * weights
    solve = np.linalg.pinv(logs.T)
    target = np.log(abs(sample.y[rows])) * weights

    def draft(rest: np.ndarray, blocks: list[dict], powers: list[int]) -> Draft:
        exponents = np.zeros(len(usable), int)
        exponents[usable] = _round_exponents((solve @ rest)[1:])
        return Draft([(tuple(exponents.tolist()), dict(enumerate(powers)))], blocks, relative)

    yield draft(target, [], [])
    exponents = sample.block_exponents(usable, 600)
    # 1 + c m and 1 + 1 / (c m) differ by a monomial, so one of them is enough.
    seen = set(map(tuple, exponents.tolist()))
    library = sample.library(
        exponents[
            [
                m > tuple(-e for e in m) or tuple(-e for e in m) not in seen
                for m in map(tuple, exponents.tolist())
            ]
        ]
    )
    if not library.monomials:
        return
    values = library.values[:, rows]
    knees = 1 / np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9], axis=1)
    bends = np.log1p(knees[..., None] * values).reshape(-1, len(target)) * weights
    prices = np.tile(library.prices, len(knees))
    free = np.eye(len(target)) - logs.T @ solve
    options = np.array(list(POWER_PRICES))
    option_prices = np.array(list(POWER_PRICES.values()))
    for subset in _subsets(bends @ free, target @ free, prices, False, 2, width, 5 * KEPT):
        powers = [
            int(options[np.argmin((c * ONE - options) ** 2 + 0.5 * option_prices)])
            for _, c in subset
        ]
        blocks = [
            {sample.one: 1.0, library.monomials[i % len(values)]: knees.flat[i]} for i, _ in subset
        ]
        yield draft(target - np.array(powers) / ONE @ bends[[i for i, _ in subset]], blocks, powers)


def whole_neurons(sample: Sample, features: Sequence[int], relative: bool) -> Iterator[Draft]:
    """A root of a full block (Eq. 2) over a full denominator (Eqs. 16 and 17), to be pruned.

    No transformation makes these linear, and few of their parts fit well alone.
    """
    one = sample.one
    units = [tuple(ONE * (i == f) for i in range(len(one))) for f in features]
    quadratics = [[one, u, times(u, u)] for u in units]
    bilinears = [[one, u, v, times(u, v)] for u, v in combinations(units, 2)]
    tops = [[*b, times(b[1], b[1]), times(b[2], b[2])] for b in bilinears] or quadratics
    for top in tops:
        for bottom in quadratics + bilinears:
            for power in (3, 4):
                blocks = [dict.fromkeys(top, 1.0), dict.fromkeys(bottom, 1.0)]
                yield Draft([(one, {0: power, 1: -ONE})], blocks, relative)


def seeds(sample: Sample, width: int, relative: bool) -> Iterator[Iterator[Draft]]:
    """Families of first guesses, the plainest first."""
    for degree in (1, 2, 3):
        yield sums(sample, width, relative, degree)
    yield _products(sample, width, relative)
    yield sums(sample, width, relative, None)
    if one_sign := (sample.y >= 0).all() or (sample.y <= 0).all():
        for power in (-6, 3, -3, 4, 12, -12):
            yield _powers(sample, width, relative, power)
    for limit in (1, 2, None):
        yield _ratios(sample, width, relative, limit)
    for centred in (False, True):
        yield _mixtures(sample, width, relative, centred)
    if one_sign and len(sample.one) <= FRONT_FEATURES:
        # A factor that is no whole power once it is moved inside the block.
        for front in sample.step_library.monomials:
            power = 4 if sum(front) % ONE == 0 else -ONE
            yield _powers(sample, width // 4 + 1, relative, power, front)
