"""What is public is documented, and all else is private."""

import importlib.metadata
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import jaxforms as jf

DOCS = Path(__file__).parents[1] / "docs"
PACKAGE = Path(jf.__file__).parent
PUBLIC = jf, jf.forms, jf.dpnn


def test_only_three_modules_are_public():
    names = {module.name for module in pkgutil.walk_packages(jf.__path__, "jaxforms.")}
    assert {name for name in names if "._" not in name} == {"jaxforms.forms", "jaxforms.dpnn"}


@pytest.mark.parametrize("module", PUBLIC)
def test_every_public_name_is_in_the_reference(module):
    names = {name for name in vars(module) if not name.startswith("_")}
    assert names == set(module.__all__) - {"__version__"}
    documented = re.findall(r"^## jaxforms\.(?:\w+\.)?(\w+)$", (DOCS / "api.md").read_text(), re.M)
    assert {name for name in names if not inspect.ismodule(getattr(module, name))} <= set(
        documented
    )


@pytest.mark.slow
def test_results_and_problems_have_no_undocumented_attribute():
    problem = jf.ODE(lambda t, u: -u, (0, 1), 1)
    text = (DOCS / "api.md").read_text()
    for thing in (
        problem,
        jf.solve(problem),
        jf.sweep(problem, {"u0": [1]}),
        jf.Newton(),
        jf.Adam(1),
    ):
        names = [name for name in dir(thing) if not name.startswith("_")]
        assert [name for name in names if not re.search(rf"[`( ]{name}[`(,=]", text)] == []


def test_the_architecture_page_lists_every_folder():
    folders = {path.parent.relative_to(PACKAGE) for path in PACKAGE.glob("*/**/__init__.py")}
    text = (DOCS / "architecture.md").read_text()
    assert [folder for folder in folders if f"`{folder.as_posix()}/`" not in text] == []


def test_the_version_and_the_marker_for_type_checkers():
    assert jf.__version__ == importlib.metadata.version("jaxforms")
    assert (PACKAGE / "py.typed").is_file()
