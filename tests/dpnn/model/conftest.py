import numpy as np
import pytest

from jaxforms import dpnn
from tests.dpnn.known import POSITIVE, harmonic


@pytest.fixture(scope="session")
def model():
    return dpnn.fit(POSITIVE, harmonic(POSITIVE))


@pytest.fixture(scope="session")
def evolved():
    wide = np.column_stack([POSITIVE, POSITIVE[::-1, 0] - 5])
    return dpnn.fit(wide, wide.sum(1), trainer=dpnn.Evolution(generations=20, active=10)), wide
