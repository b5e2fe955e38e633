import json
import subprocess
import sys
from pathlib import Path

import pytest

from experiments.__main__ import main

MODULES = {
    "group/one.py": '''"""The first line.

    The rest.
    """
import numpy as np
def run(quick, out):
    (out / "figure.png").touch()
    return {"quick": quick, "values": np.array([1.5, np.nan]), "count": np.int32(3)}
''',
    "group/peer.py": '"""Needs a peer."""\nimport absent_peer\ndef run(quick, out): ...',
    "group/two.py": "def run(quick, out): return {}",
    "group/shared.py": "class Helper:\n    def run(self): ...",
    "grouped.py": "def run(quick, out): return {}",
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A package of small experiments, with a name that no other test has imported."""
    package = tmp_path / tmp_path.name
    (package / "group").mkdir(parents=True)
    for name, source in MODULES.items():
        (package / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    return package


def test_lists_without_importing(root, capsys):
    assert main([], root) == 0
    assert [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()] == [
        ["group.one", "The first line."],
        ["group.peer", "Needs a peer."],
        ["group.two"],
        ["grouped"],
    ]


@pytest.mark.parametrize(
    ("flags", "folder"),
    [([], "results"), (["--quick"], "results/quick"), (["--quick", "--out", "a/b"], "a/b")],
)
def test_writes_the_figure_and_strict_json(root, flags, folder):
    assert main(["group.one", *flags], root) == 0
    numbers = json.loads(Path(folder, "group.one.json").read_text())
    assert numbers == {"quick": "--quick" in flags, "values": [1.5, None], "count": 3}
    assert Path(folder, "figure.png").exists()


def test_a_prefix_runs_all_below_it_and_a_failure_stops_no_other(root, capsys):
    assert main(["group", "group.one"], root) == 1
    printed = capsys.readouterr()
    assert [line.split(":")[0] for line in printed.out.splitlines()] == ["group.one", "group.two"]
    assert "absent_peer" in printed.err
    assert "failed: group.peer" in printed.err


@pytest.mark.parametrize("name", ["group.onr", "one"])
def test_an_unknown_name_is_refused_before_anything_runs(root, capsys, name):
    with pytest.raises(SystemExit, match="2"):
        main(["group.two", name], root)
    assert f"no experiment is named {name!r}. Did you mean group.one?" in capsys.readouterr().err
    assert not Path("results").exists()


def test_the_command_lists_the_real_experiments():
    command = [sys.executable, "-m", "experiments"]
    listing = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    assert "forms.saturation" in listing
    assert "forms.settings" not in listing
