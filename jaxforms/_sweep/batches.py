"""The system of a block: the members' values written into it, on a leading axis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxforms._base.types import Tree
from jaxforms._inputs.checks import is_numeric
from jaxforms._problem.args import split_args
from jaxforms._problem.paths import assign, field_of, is_array
from jaxforms._problem.problem import Problem, keeps_integers, system_of
from jaxforms._problem.system import System


def system_of_members(problem: Problem, values: Mapping[str, Tree], count: int) -> System:
    """`values` holds the rows of `count` members, by the names of the axes."""
    system, varied = system_of(problem), set(map(field_of, values))

    def field(name: str, shares: bool = False) -> Tree:
        own = {path: rows for path, rows in values.items() if field_of(path) == name}
        return _of_members(getattr(problem, name), own, count, shares)

    if "t_span" in varied:
        t0, t1 = field("t_span")
        system = replace(system, t0=t0, t1=t1)
    if "args" in varied:
        numbers, _ = split_args(field("args", shares=True), keeps_integers(problem))
        system = replace(system, args=numbers)
    starts, pack = varied & {"u0", "du0"}, system.signature.state.pack
    if starts and system.signature.second_order:
        return replace(system, u0=pack((field("u0"), field("du0"))))
    return replace(system, **{name: pack(field(name)) for name in starts})


def _of_members(content: Tree, values: Mapping[str, Tree], count: int, shares: bool) -> Tree:
    """The `content` of a field, with the members on a leading axis of each array.

    If it `shares`, the arrays that no value reaches stay as they are. The weights of a neural ODE
    are then not copied for each member.
    """
    untouched: dict[int, tuple[Any, Any]] = {}  # by the id of a view: the view, and its array

    def with_axis(leaf: Any) -> Any:
        if not (is_array(leaf) and is_numeric(leaf)):
            return leaf
        view = np.broadcast_to(leaf, (count, *leaf.shape))
        untouched[id(view)] = view, leaf
        return view

    content = jax.tree.map(with_axis, content)
    for path, rows in values.items():
        content = assign(content, path, rows, members=True)
    if not shares:
        return content
    return jax.tree.map(lambda x: untouched[id(x)][1] if id(x) in untouched else x, content)
