"""The public names, the options of a fit, and what it imports."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jaxforms import dpnn

X = np.random.default_rng(0).integers(1, 50, (20, 2))
Y = X[:, 0] * X[:, 1] ** 2


def test_only_documented_names_are_public():
    assert {name for name in dir(dpnn) if not name.startswith("_")} == set(dpnn.__all__)
    for name in dpnn.__all__:
        thing = getattr(dpnn, name)
        assert thing.__doc__
        for member in dir(thing):
            if not member.startswith("_"):
                value = getattr(thing, member)
                is_method = callable(value) or isinstance(value, property)
                assert value.__doc__ if is_method else member in thing.__doc__, (name, member)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: dpnn.Search(effort=0), "effort"),
        (lambda: dpnn.Evolution(generations=1.5), "generations"),
        (lambda: dpnn.Evolution(tolerance=np.nan), "tolerance"),
        (lambda: dpnn.Evolution("one block"), "network"),
        (lambda: dpnn.MultiLayer(layers=4), "layers"),
        (lambda: dpnn.fit(X, Y, trainer="paper"), "trainer"),
    ],
)
def test_bad_options_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize("progress", [True, False])
def test_a_bar_is_shown_only_if_asked_for(progress, capsys):
    dpnn.fit(X, Y, progress=progress)
    assert ("D-PNN" in capsys.readouterr().err) == progress


@pytest.mark.slow
def test_a_fit_needs_no_optional_package():
    code = (
        "import sys; sys.modules.update(sklearn=None, pandas=None, matplotlib=None, scipy=None)\n"
        "from jaxforms import dpnn\n"
        "print(dpnn.fit([1, 2, 3], [2, 4, 6]).formula())"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "y = 2*x\n"
