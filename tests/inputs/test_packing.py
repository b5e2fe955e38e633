"""Pytrees as real vectors."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from jaxforms._inputs.packing import Packing

SHAPES = arrays.array_shapes(min_dims=0, max_dims=2, max_side=3)
LEAVES = arrays.arrays(st.sampled_from([float, complex]), SHAPES, elements=st.integers(-99, 99))
TREES = st.recursive(
    LEAVES.map(lambda x: x * (1 + 2j) if x.dtype.kind == "c" else x),
    lambda part: st.tuples(part, part) | st.dictionaries(st.text(max_size=2), part, min_size=1),
    max_leaves=5,
)


@given(TREES)
def test_a_round_trip_keeps_leading_axes(tree):
    packing, batch = Packing.of(tree), jax.tree.map(lambda x: np.stack([x, -x]), tree)
    vectors = packing.pack(batch)
    assert_array_equal(vectors, [packing.pack(tree), -packing.pack(tree)])
    assert np.sum(vectors**2) == sum(np.vdot(x, x).real for x in jax.tree.leaves(batch))
    jax.tree.map(assert_array_equal, packing.unpack(vectors), batch)


def test_the_partner_of_an_entry_is_the_other_part_of_its_number():
    tree = np.array(5.0), np.array([1 + 3j, 2 + 4j])
    packing = Packing.of(tree)
    assert packing.pack(tree)[packing.partner].tolist() == [5, 3, 4, 1, 2]
