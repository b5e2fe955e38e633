"""What a release stored opens here with the same values."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxforms as jf
from tests.released.stored import DECAY, RATES, readings

RELEASE = Path(__file__).with_name("0.1.0")
EXPECTED = dict(np.load(RELEASE / "readings.npz"))


@pytest.mark.parametrize("name", sorted({key.split("/")[0] for key in EXPECTED}))
def test_it_opens_and_can_be_saved_again(name, tmp_path):
    expected = {key.split("/")[1]: x for key, x in EXPECTED.items() if key.startswith(f"{name}/")}
    opened = jf.load(RELEASE / f"{name}.npz")
    opened.save(tmp_path / "again.npz")
    for result in opened, jf.load(tmp_path / "again.npz"):
        found = readings(result)
        assert found.keys() == expected.keys()
        for key, array in expected.items():
            if array.dtype.kind in "fc":
                assert_allclose(found[key], array, rtol=1e-12, atol=1e-13, err_msg=key)
            elif key.startswith("message"):  # The cause and the time are stored, but no advice.
                assert_array_equal(*(np.strings.partition(x, ":")[0] for x in (found[key], array)))
            else:
                assert_array_equal(found[key], array, err_msg=key)


def test_a_checkpoint_is_refused_untouched_with_the_way_to_finish_it(tmp_path):
    folder = shutil.copytree(RELEASE / "checkpoint", tmp_path / "blocks")
    contents = lambda: {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()
    }
    before = contents()
    with pytest.raises(ValueError, match=r"finish it, run the same call with jaxforms 0\.1\.0 and"):
        jf.sweep(DECAY, RATES, checkpoint=folder)
    assert contents() == before
