"""Values that are not numbers get short labels."""

import jax

from jaxforms._sweep.columns import read_columns
from jaxforms._sweep.labels import label_axes


def labels(values):
    return label_axes(read_columns({"args": values})[1])[0]["args"].tolist()


def test_a_random_key_is_labelled_by_its_data():
    keys = jax.vmap(jax.random.key)(jax.numpy.array([3, 7]))
    assert labels(keys) == ["key[0, 3]", "key[0, 7]"]
    assert labels([(key, 0.5) for key in keys]) == ["(key[0, 3], 0.5)", "(key[0, 7], 0.5)"]
