"""The sparse regression against a trial of every subset."""

from itertools import combinations

import numpy as np
import pytest

from jaxforms.dpnn._search.subsets import Regression

COLUMNS = np.random.default_rng(0).normal(size=(7, 30))


def test_a_wide_beam_finds_the_best_subset_of_each_size():
    rng = np.random.default_rng(1)
    target, prices = rng.normal(size=30), rng.uniform(0, 3, 7)

    def fit(chosen):
        coefficients, (rss,), *_ = np.linalg.lstsq(COLUMNS[list(chosen)].T, target)
        return 30 * np.log(rss) + prices[list(chosen)].sum(), dict(
            zip(chosen, coefficients, strict=True)
        )

    found = list(Regression(COLUMNS, target, prices).best_subsets(depth=3, width=40, kept=1))
    assert len(found) == 3
    for size, subset in enumerate(found, 1):
        _, best = min(map(fit, combinations(range(7), size)))
        assert dict(subset) == pytest.approx(best)


def test_subsets_stop_growing_at_an_exact_fit():
    regression = Regression(COLUMNS, 2 * COLUMNS[1] - 3 * COLUMNS[4], np.zeros(7))
    *_, last = regression.best_subsets(depth=6, width=5, kept=1)
    assert dict(last) == pytest.approx({1: 2, 4: -3})


def test_columns_marked_positive_get_no_negative_coefficient():
    regression = Regression(COLUMNS, 2 * COLUMNS[1] - 3 * COLUMNS[4], np.zeros(7), positive=True)
    subsets = list(regression.best_subsets(depth=3, width=5, kept=5))
    assert subsets and all(value > 0 for subset in subsets for _, value in subset)
