"""A file is read by the names of its columns."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxforms as jf
from jaxforms._base import archive


@pytest.fixture(scope="module")
def sol():
    return jf.solve(jf.ODE(lambda t, u: -u, (0, 1), 1))


def reopened(sol, path, change):
    """The solution after `change` has edited the outcome in its file, a dict of columns."""
    sol.save(path)
    kind, meta, arrays, _ = archive.read(path)
    outcome = change(dict(zip(meta["columns"]["outcome"], arrays["outcome"], strict=True)))
    meta["columns"]["outcome"] = {
        name: meta["columns"]["outcome"].get(name, []) for name in outcome
    }
    archive.write(path, kind, meta, arrays | {"outcome": np.array(list(outcome.values()))})
    return jf.load(path)


def without(name):
    return lambda columns: {key: x for key, x in columns.items() if key != name}


def test_another_order_and_an_unknown_counter(sol, tmp_path):
    loaded = reopened(
        sol, tmp_path / "a", lambda x: {"counts.new": 7.0} | dict(reversed(x.items()))
    )
    assert repr(loaded) == repr(sol)
    assert loaded.stats == sol.stats
    assert_array_equal(loaded([0.3, 1]), sol([0.3, 1]))


def test_a_missing_counter_is_zero(sol, tmp_path):
    assert sol.stats["iterations"] > 0
    loaded = reopened(sol, tmp_path / "a", without("counts.iterations"))
    assert loaded.stats == sol.stats | {"iterations": 0}


def test_a_missing_value_is_damage(sol, tmp_path):
    with pytest.raises(ValueError, match=r"damaged.*u_end"):
        reopened(sol, tmp_path / "a", without("u_end"))
