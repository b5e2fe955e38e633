"""Print the API reference: `python .ci/reference.py > docs/api.md`."""

import enum
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import jaxforms
from jaxforms import dpnn, forms


class Name(str):
    """Text that a signature shows without quotes."""

    __repr__ = str.__str__


def shown(default: Any) -> Any:
    """A function goes by its name, since its `repr` holds an address that differs in each run."""
    return Name(default.__name__) if inspect.isroutine(default) else default


def signature(function: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty, default=shown(parameter.default))
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in ("self", "solution", "grid")
    ]
    return str(inspect.Signature(parameters))


def markdown(thing: Any) -> str:
    """A NumPy docstring, with its sections as lists."""
    text = re.sub(r"^(\w[\w ]*)\n-+$", r"**\1**\n", inspect.getdoc(thing) or "", flags=re.M)
    text = re.sub(r"^(\S.*)\n    (?=\S)", r"- `\1`: ", text, flags=re.M)
    return re.sub(r"^    ", "  ", text, flags=re.M).replace("``", "`")


def members(kind: type) -> Iterator[str]:
    if issubclass(kind, enum.Enum):
        yield from (f"- `{member.name}` = {member.value}" for member in kind)
        return
    for name, member in inspect.getmembers(kind):
        is_property = isinstance(member, property | cached_property)
        is_public = name == "__call__" or not name.startswith("_")
        if is_public and (is_property or inspect.isfunction(member)) and member.__doc__:
            text = " ".join(markdown(member).split())
            yield f"- `{name}{'' if is_property else signature(member)}`: {text}"


def main() -> None:
    print("# API reference\n\nMade from the docstrings by `python .ci/reference.py > docs/api.md`.")
    made_by_us = jaxforms.Solution, jaxforms.Sweep, jaxforms.Status, jaxforms.SolveError, dpnn.Model
    for module in jaxforms, forms, dpnn:
        for name in module.__all__:
            thing = getattr(module, name)
            if not callable(thing) or (module is forms and name in jaxforms.__all__):
                continue
            print(f"\n## {module.__name__}.{name}\n")
            if thing not in made_by_us:
                print(f"`{name}{signature(thing)}`\n")
            print(markdown(thing))
            if inspect.isclass(thing) and (lines := list(members(thing))):
                print("\n**Members**\n", *lines, sep="\n")


if __name__ == "__main__":
    main()
