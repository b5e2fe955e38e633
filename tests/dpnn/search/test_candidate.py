"""One candidate: its standard form, its derivatives, its fit, and the law that it becomes."""

import numpy as np
import pytest

from jaxforms.dpnn._data.features import Features
from jaxforms.dpnn._search.assemble import to_law
from jaxforms.dpnn._search.batch import linearise, pack
from jaxforms.dpnn._search.candidate import Draft
from jaxforms.dpnn._search.monomials import FIRST_POWER, RECIPROCAL, SQUARE, SQUARE_ROOT
from jaxforms.dpnn._search.refine import refine
from jaxforms.dpnn._search.sample import Sample
from tests.dpnn.known import POSITIVE

ONE, A, B = (0, 0), (FIRST_POWER, 0), (0, FIRST_POWER)
AA, AB = (SQUARE, 0), (FIRST_POWER, FIRST_POWER)
FEATURES = Features.for_search(POSITIVE)
a, b = FEATURES.nodes(POSITIVE)[1:3]
SAMPLE = Sample(FEATURES, POSITIVE, 2 * a * b / (a + 3 * b) - np.sqrt(4 + a**2))
CANDIDATE = Draft(
    terms=[(AB, {0: RECIPROCAL}), (ONE, {1: SQUARE_ROOT})],
    blocks=[{A: 1.0, B: 1.0}, {ONE: 1.0, AA: 1.0}],
    relative=False,
).standard_form()


def test_two_spellings_of_a_law_have_one_standard_form():
    plain = Draft(terms=[(B, {0: RECIPROCAL})], blocks=[{A: 1.0, B: 3.0}], relative=False)
    expanded = Draft(terms=[(AB, {0: RECIPROCAL})], blocks=[{AB: 6.0, AA: 2.0}], relative=False)
    assert expanded.standard_form().structure == plain.standard_form().structure
    assert expanded.standard_form().blocks == plain.standard_form().blocks == {(B, A): (0.75, 0.25)}


def test_derivatives_match_central_differences():
    batch, _ = pack(SAMPLE, [CANDIDATE])
    values = np.random.default_rng(0).uniform(0.5, 1.5, (1, CANDIDATE.slots))
    differences = [
        linearise(batch, values + step).prediction[0]
        - linearise(batch, values - step).prediction[0]
        for step in 1e-6 * np.eye(CANDIDATE.slots)
    ]
    np.testing.assert_allclose(
        linearise(batch, values).by_slot[0], np.array(differences) / 2e-6, rtol=1e-5
    )


def test_the_right_structure_is_fitted_exactly_beside_a_shorter_one():
    line = Draft(terms=[(A, {})], blocks=[], relative=False).standard_form()
    short, right = refine(SAMPLE, [CANDIDATE, line])
    assert short.values == pytest.approx([a @ SAMPLE.y / (a @ a)])
    law = to_law(FEATURES, [right], np.ones(1))
    np.testing.assert_allclose(law(FEATURES.nodes(POSITIVE)), SAMPLE.y, rtol=1e-10)
