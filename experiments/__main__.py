"""List the experiments, or run some by name.

An experiment is a module below this package that defines ``run(quick, out) -> dict``.
"""

import argparse
import ast
import difflib
import importlib
import json
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib

ROOT = Path(__file__).parent


def discover(root: Path) -> dict[str, str]:
    """The first line of each experiment's docstring, by name.

    The modules are parsed and not imported, since some need optional packages.
    """
    found = {}
    for path in sorted(root.rglob("[!_]*.py")):
        module = ast.parse(path.read_bytes(), path)
        if any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in module.body):
            name = ".".join(path.relative_to(root).with_suffix("").parts)
            found[name] = (ast.get_docstring(module) or "").partition("\n")[0]
    return found


def select(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The experiments with these names or below them, each once."""
    chosen = []
    for word in wanted:
        matches = [name for name in names if f"{name}.".startswith(f"{word}.")]
        if not matches:
            close = [name for name in names if name.endswith(f".{word}")]
            close = close or difflib.get_close_matches(word, names, 1)
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise ValueError(f"no experiment is named {word!r}.{hint} Give no name for the list.")
        chosen += matches
    return list(dict.fromkeys(chosen))


def plain(value: Any) -> Any:
    """`value` as strict JSON can hold it: arrays as lists, and null for NaN and infinity."""
    text = json.dumps(value, default=lambda array: array.tolist())
    return json.loads(text, parse_constant=lambda _: None)


def run_one(package: str, name: str, quick: bool, out: Path) -> Path:
    """Run an experiment, and return the file with its numbers."""
    out.mkdir(parents=True, exist_ok=True)
    numbers = importlib.import_module(f"{package}.{name}").run(quick, out)
    path = out / f"{name}.json"
    path.write_text(json.dumps(plain(numbers), indent=1) + "\n")
    return path


def main(argv: Sequence[str] | None = None, root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m experiments", description="Run experiments. With no name, list them."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="such as forms.order, or forms")
    parser.add_argument("--quick", action="store_true", help="small budgets, for a smoke test")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: results, or results/quick with --quick"
    )
    options = parser.parse_intermixed_args(argv)
    experiments = discover(root)
    if not options.names:
        width = max(map(len, experiments), default=0)
        for name, summary in experiments.items():
            print(f"{name:{width}}  {summary}")
        return 0
    try:
        names = select(options.names, list(experiments))
    except ValueError as error:
        parser.error(str(error))

    # A smoke test must not overwrite results that took an hour.
    out = options.out or Path("results/quick" if options.quick else "results")
    matplotlib.use("Agg")
    failed = []
    for name in names:
        start = time.perf_counter()
        try:
            path = run_one(root.name, name, options.quick, out)
        except Exception:  # the others are still worth running
            traceback.print_exc()
            failed.append(name)
        else:
            print(f"{name}: {time.perf_counter() - start:.1f} s, {path}", flush=True)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
