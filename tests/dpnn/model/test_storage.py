"""Saved models, also those of the first release."""

import numpy as np
import pytest

import jaxforms as jf
from jaxforms._base import archive
from jaxforms.dpnn._model.model import from_archive
from tests.dpnn.known import FIXTURES, POSITIVE


def test_a_loaded_model_prints_and_predicts_the_same(model, evolved, tmp_path):
    for original, points in ((model, POSITIVE), evolved):
        original.save(tmp_path / "law")
        loaded = jf.load(tmp_path / "law")
        assert repr(loaded) == repr(original)
        np.testing.assert_array_equal(loaded(points), original(points))


def test_a_file_of_version_1_still_loads():
    model = jf.load(FIXTURES / "model-v1.npz")
    assert model.formula() == "rate = 7*s/(60 + s)\nnorm = sqrt(s**2 + t**2)"
    np.testing.assert_allclose(model({"s": 3000, "t": 4000}), [7 * 3000 / 3060, 5000])
    assert model.spread([3000, 4000]).max() < 1e-8


def test_a_noisy_search_of_release_0_1_gives_the_values_that_it_gave_then():
    model = jf.load(FIXTURES / "search-v1.npz")
    assert str(model) == (
        "rate = 7.04468*s/(60.9476 + s)\n"
        "density = 349.206/(272.307 + `air temperature`)\n"
        "no input is floored for s >= 1.1e-8, `air temperature` >= -59.9999999532452"
    )
    points = {"air temperature": [-30, 60], "s": [5, 900]}
    values = [[0.5341121505992462, 1.4411688974208332], [6.597875696610192, 1.0508517061025981]]
    spreads = [[0.00296225295070, 0.00141053634586], [0.02097070143553, 0.00091562967446]]
    np.testing.assert_allclose(model(points), values, rtol=1e-13)
    np.testing.assert_allclose(model.spread(points), spreads, rtol=1e-9)
    assert model.rmse.tolist() == [0.046944543984311644, 0.0012457985327652748]


def test_an_evolution_of_release_0_1_gives_the_values_that_it_gave_then():
    model = jf.load(FIXTURES / "evolution-v1.npz")
    assert model.formula().endswith("+ 0.503254*B4**(2/3)/B9 + 2.44559*B5**(2/3)/B10")
    values = [367.6076330441433, 1299.8512868964958]
    np.testing.assert_allclose(model([[20, 100, 250], [900, 60, 400]]), values, rtol=1e-13)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda a: a.meta.pop("features"), "'features' is missing"),
        (lambda a: a.meta["laws"].pop(), "one law per output"),
        (lambda a: a.meta["laws"][0]["neurons"][0][0].append(99), "node 99"),
        (lambda a: a.arrays.update({"laws.0.weights": np.ones(5)}), "do not match"),
        (lambda a: a.arrays["laws.0.weights"].fill(np.nan), "not finite"),
    ],
)
def test_an_inconsistent_file_is_refused(damage, message):
    contents = archive.read(FIXTURES / "model-v1.npz")
    damage(contents)
    with pytest.raises(ValueError, match=message):
        from_archive(contents)
