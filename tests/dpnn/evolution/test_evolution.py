"""The paper's trainer."""

import numpy as np
import pytest

from jaxforms import dpnn
from tests.dpnn.known import KnownLaw

SUM_OF_TWO = KnownLaw("a + b", 2, span=(5, 500), rows=6)
SUM_OF_THREE = KnownLaw("a + b + c", 3, span=(10, 300), rows=12)


@pytest.mark.slow
@pytest.mark.parametrize(("case", "limit"), [(SUM_OF_TWO, 1e-6), (SUM_OF_THREE, 0.1)])
def test_evolution_extrapolates_sums(case, limit):
    model = dpnn.fit(*case.measure(), trainer=dpnn.Evolution(generations=1500))
    assert case.far_error(model) < limit


def test_evolution_follows_its_seed():
    data, network = KnownLaw("a**2 + b**2 + c**2", 3).measure(), dpnn.MultiLayer(squares=True)
    first, again, other = (
        dpnn.fit(*data, trainer=dpnn.Evolution(network, 5, seed=seed)).formula()
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_evolution_stops_at_its_tolerance_and_has_no_spread():
    X, y = SUM_OF_TWO.measure()
    model = dpnn.fit(X, y, trainer=dpnn.Evolution(tolerance=1e-3))
    assert 1e-6 < model.rmse / np.sqrt(np.mean(y**2)) < 1e-3
    with pytest.raises(ValueError, match="only the default trainer"):
        model.spread(X)
