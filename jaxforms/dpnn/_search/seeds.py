"""First guesses. Many laws become linear regressions once y is transformed.

==================================  ==========================================
Law                                 Linear in the coefficients
==================================  ==========================================
y = sum of monomials or neurons     y
y = N / D                           y = N - y (D - 1)
y = P^p                             y^(1/p)
y = monomial * P^p * Q^q            ln y, with P and Q from a grid of binomials
==================================  ==========================================
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float

from jaxforms.dpnn._search.candidate import Draft, DraftBlock, DraftTerm
from jaxforms.dpnn._search.catalogue import Catalogue
from jaxforms.dpnn._search.library import Library, block_exponents, library_of
from jaxforms.dpnn._search.monomials import (
    FIRST_POWER,
    RECIPROCAL,
    SQUARE,
    SQUARE_ROOT,
    TWO_THIRDS,
    Monomial,
    as_monomials,
    times,
)
from jaxforms.dpnn._search.prices import POWER_PRICES, exponent_price
from jaxforms.dpnn._search.sample import Sample
from jaxforms.dpnn._search.subsets import PATIENCE, Regression

# Subsets of each size that become candidates. Ratios keep fewer, since they take many regressions.
# Binomials keep more, since their coefficients come from a coarse grid, which blurs the ranking.
KEPT, KEPT_RATIOS, KEPT_BINOMIALS = 6, 3, 30
# The most columns in one guess, which bounds the time of its regression. Moves can add more.
BLOCK_DEPTH, RATIO_DEPTH, NEURON_DEPTH, BINOMIAL_DEPTH = 7, 9, 4, 2
# A centred regression looks only for pairs of neurons, and so can afford a wider beam.
CENTRED_DEPTH, CENTRED_WIDENING = 2, 4
# A regression that is repeated for each factor in front of a block gets a beam this much narrower.
FRONT_NARROWING = 4
# With more features than this, those regressions cost too much.
FRONT_FEATURES = 6
# The powers p for which y^(1/p) is tried as a polynomial, the commonest first.
BLOCK_POWERS = (RECIPROCAL, SQUARE_ROOT, -SQUARE_ROOT, TWO_THIRDS, SQUARE, -SQUARE)

# A y of size one counts as zero below this, and then has no logarithm or reciprocal.
ZERO_Y = 1e-12
# Added to the leading monomial of a denominator, so that no row near zero takes all the weight.
DENOMINATOR_PADDING = 0.1
# The regression on ln y needs this many rows beyond one for each exponent.
SPARE_LOG_ROWS = 3
# Each binomial 1 + c m is tried with its bend, where c m = 1, at these quantiles of m. That makes
# five columns of each monomial, so there are fewer monomials than in other libraries.
BEND_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
BEND_MONOMIALS = 600
# A fitted exponent is rounded to one that is no larger than those of the libraries.
ROUNDED_EXPONENT_PRICES = {
    e: exponent_price(e) for e in range(-4 * FIRST_POWER, 4 * FIRST_POWER + 1)
}
# In rounding, a price counts as this much squared distance, so a near tie goes to the simpler.
EXPONENT_ROUNDING_BIAS, POWER_ROUNDING_BIAS = 0.2, 0.5


def seeds(catalogue: Catalogue, width: int, relative: bool) -> Iterator[Iterator[Draft]]:
    """Families of first guesses, the plainest first. `width` is the beam of each regression."""
    sample = catalogue.sample
    # Only a y that keeps its sign can be a power of a single block.
    keeps_sign = (sample.y >= 0).all() or (sample.y <= 0).all()
    for degree in (1, 2, 3):
        yield sums(catalogue, width, relative, degree)
    yield _products(sample, width, relative)
    yield sums(catalogue, width, relative, degree=None)
    if keeps_sign:
        for power in BLOCK_POWERS:
            yield _powers(sample, width, relative, power)
    for degree_limit in (1, 2, None):
        yield _ratios(catalogue, width, relative, degree_limit)
    for centred in (False, True):
        yield _sums_of_neurons(catalogue, width, relative, centred)
    if keeps_sign and len(sample.features) <= FRONT_FEATURES:
        for front in catalogue.steps.monomials:
            # Under this power the factor would be no whole power inside the block, so the
            # guesses above cannot have found it.
            power = TWO_THIRDS if sum(front) % FIRST_POWER == 0 else RECIPROCAL
            yield _powers(sample, width // FRONT_NARROWING + 1, relative, power, front)


def sums(catalogue: Catalogue, width: int, relative: bool, degree: int | None) -> Iterator[Draft]:
    """Sums of any monomials, or of those of a polynomial of the given degree."""
    sample, library = catalogue.sample, catalogue.for_terms.up_to(degree)
    weights = sample.row_weights(relative)
    regression = Regression(library.values * weights, sample.y * weights, library.prices)
    # In a long sum of like terms, none pays for itself until nearly all are there.
    patience = np.inf if degree in (1, 2) else PATIENCE
    for subset in regression.best_subsets(
        depth=sample.max_parameters, width=width, kept=KEPT, patience=patience
    ):
        terms: list[DraftTerm] = [(library.monomials[i], {}) for i, _ in subset]
        yield Draft(terms=terms, blocks=[], relative=relative)


def _ratios(
    catalogue: Catalogue, width: int, relative: bool, degree: int | None
) -> Iterator[Draft]:
    """N / D, where one leading monomial of D has the coefficient one: y lead = N - y (D - lead).

    Positive coefficients in D rule out the empty solution N = D = 0.
    """
    sample = catalogue.sample
    top, bottom = catalogue.for_terms.up_to(degree), catalogue.for_blocks.up_to(degree)
    # The columns of the regression are those of N, and from `split` on those of D.
    split = len(top.monomials)
    prices = np.concatenate([top.prices, bottom.prices])
    positive = np.arange(len(prices)) >= split
    # A polynomial D need not have a constant, so each linear monomial may lead in its place.
    leads = [sample.constant] if degree is None else bottom.up_to(1).monomials
    for lead in leads:
        held = bottom.monomials.index(lead)
        # Multiplying by D inflates the residuals where D is large, which this partly undoes.
        weights = sample.row_weights(relative) / np.sqrt(bottom.values[held] + DENOMINATOR_PADDING)
        columns = np.concatenate([top.values, -sample.y * bottom.values]) * weights
        target = -columns[split + held]
        columns[split + held] = 0
        regression = Regression(columns, target, prices, positive)
        for subset in regression.best_subsets(depth=RATIO_DEPTH, width=width, kept=KEPT_RATIOS):
            rest = {bottom.monomials[i - split]: abs(c) for i, c in subset if i >= split}
            terms = [(top.monomials[i], {0: RECIPROCAL}) for i, _ in subset if i < split]
            yield Draft(terms=terms, blocks=[{lead: 1.0, **rest}], relative=relative)


def _sums_of_neurons(
    catalogue: Catalogue, width: int, relative: bool, centred: bool
) -> Iterator[Draft]:
    """Sums of monomials and of neurons that have a binomial of their own.

    Beside their means, the parts of a sum are too small to be picked one by one, unless `centred`.
    """
    neurons, weights = catalogue.neurons, catalogue.sample.row_weights(relative)
    columns, target, depth = neurons.values * weights, catalogue.sample.y * weights, NEURON_DEPTH
    if centred:
        constant = weights / np.linalg.norm(weights)
        columns = columns - (columns @ constant)[:, None] * constant
        target = target - (target @ constant) * constant
        depth, width = CENTRED_DEPTH, CENTRED_WIDENING * width
    regression = Regression(columns, target, neurons.prices)
    for subset in regression.best_subsets(depth=depth, width=width, kept=KEPT_BINOMIALS):
        draft = Draft(terms=[], blocks=[], relative=relative)
        for i, _ in subset:
            draft = neurons.added_to(draft, i)
        yield draft


def _nonzero(sample: Sample) -> tuple[Bool[np.ndarray, "rows"], Bool[np.ndarray, "features"]]:
    """The rows where y is not zero, and the features that are not zero in any of those."""
    rows = abs(sample.y) > ZERO_Y
    return rows, (sample.raw[:, rows] != 0).all(1)


def _powers(
    sample: Sample, width: int, relative: bool, power: int, front: Monomial | None = None
) -> Iterator[Draft]:
    """One block to a power: a quadratic behind the monomial `front`, or else any block.

    Its monomials may then divide, which also gives it a factor in front.
    """
    rows, divisors = _nonzero(sample)
    library = library_of(sample, block_exponents(sample, divisors))
    size = abs(sample.y[rows])
    target = size * sample.row_weights(relative)[rows]
    if front is not None:
        library, size = library.up_to(2), size / abs(sample.value(front)[rows])
    # The equation P = size^(1/p) is scaled so that its residual is, to first order, one in y.
    columns = library.values[:, rows] * (target / size ** (FIRST_POWER / power))
    regression = Regression(columns, target, library.prices, positive=True)
    for subset in regression.best_subsets(depth=BLOCK_DEPTH, width=width, kept=KEPT):
        if subset:
            block = {library.monomials[i]: abs(c) for i, c in subset}
            term = (front or sample.constant, {0: power})
            yield Draft(terms=[term], blocks=[block], relative=relative)


def _products(sample: Sample, width: int, relative: bool) -> Iterator[Draft]:
    """A monomial with any exponents, times up to two binomials 1 + c m to a power."""
    rows, usable = _nonzero(sample)
    if rows.sum() < usable.sum() + SPARE_LOG_ROWS:
        return
    # The factor |y| turns a residual in ln y back into one in y, to first order.
    weights = abs(sample.y[rows]) * sample.row_weights(relative)[rows]
    target = np.log(abs(sample.y[rows])) * weights
    logs = np.vstack([np.ones(rows.sum()), sample.logs[usable][:, rows]]) * weights
    pseudo_inverse = np.linalg.pinv(logs.T)

    def product(
        rest: Float[np.ndarray, "rows"], blocks: list[DraftBlock], powers: list[int]
    ) -> Draft:
        """The blocks times the monomial that best explains the `rest` of ln y."""
        exponents = np.zeros(len(usable), int)
        fitted = (pseudo_inverse @ rest)[1:]
        exponents[usable] = _nearest(fitted, ROUNDED_EXPONENT_PRICES, EXPONENT_ROUNDING_BIAS)
        term = (tuple(exponents.tolist()), dict(enumerate(powers)))
        return Draft(terms=[term], blocks=blocks, relative=relative)

    yield product(target, blocks=[], powers=[])

    library = _bend_monomials(sample, usable)
    if not library.monomials:
        return
    # There is a column ln(1 + c m) for each quantile and each monomial, in that order.
    values = library.values[:, rows]
    c = 1 / np.quantile(values, BEND_QUANTILES, axis=1)
    columns = np.log1p(c[..., None] * values).reshape(-1, len(target)) * weights
    # The binomials need to explain only what no monomial can, so all monomials are projected out.
    projection = np.eye(len(target)) - logs.T @ pseudo_inverse
    regression = Regression(
        columns @ projection, target @ projection, np.tile(library.prices, len(c))
    )
    for subset in regression.best_subsets(depth=BINOMIAL_DEPTH, width=width, kept=KEPT_BINOMIALS):
        chosen = [i for i, _ in subset]
        powers = _nearest(np.array([p for _, p in subset]), POWER_PRICES, POWER_ROUNDING_BIAS)
        blocks = [
            {sample.constant: 1.0, library.monomials[i % len(values)]: c.flat[i]} for i in chosen
        ]
        yield product(target - np.array(powers) / FIRST_POWER @ columns[chosen], blocks, powers)


def _bend_monomials(sample: Sample, divisors: Bool[np.ndarray, "features"]) -> Library:
    """The m of binomials 1 + c m. Only one of m and 1 / m is kept: theirs differ by a monomial."""
    exponents = block_exponents(sample, divisors, BEND_MONOMIALS)
    monomials, inverses = as_monomials(exponents), as_monomials(-exponents)
    present = set(monomials)
    keep = [
        monomial > inverse or inverse not in present
        for monomial, inverse in zip(monomials, inverses, strict=True)
    ]
    return library_of(sample, exponents[keep])


def _nearest(
    exponents: Float[np.ndarray, "count"], prices: dict[int, float], bias: float
) -> list[int]:
    """Each true exponent as the nearest option among the keys of `prices`, which are in sixths."""
    options, penalties = np.array(list(prices)), bias * np.array(list(prices.values()))
    distances = (exponents[:, None] * FIRST_POWER - options) ** 2
    return options[np.argmin(distances + penalties, axis=1)].tolist()


def whole_neurons(sample: Sample, features: Sequence[int], relative: bool) -> Iterator[Draft]:
    """A root of a full block (Eq. 2) over a full denominator (Eqs. 16 and 17), to be pruned.

    No transformation makes these linear, and few of their parts fit well alone.
    """
    one = sample.constant
    linear = [tuple(FIRST_POWER * (i == f) for i in range(len(one))) for f in features]
    pairs = list(combinations(linear, 2))
    quadratics = [[one, u, times(u, u)] for u in linear]
    bilinears = [[one, u, v, times(u, v)] for u, v in pairs]
    full_blocks = [[one, u, v, times(u, v), times(u, u), times(v, v)] for u, v in pairs]
    for top in full_blocks or quadratics:
        for bottom in quadratics + bilinears:
            for root in (SQUARE_ROOT, TWO_THIRDS):
                blocks = [dict.fromkeys(top, 1.0), dict.fromkeys(bottom, 1.0)]
                yield Draft(
                    terms=[(one, {0: root, 1: RECIPROCAL})], blocks=blocks, relative=relative
                )
