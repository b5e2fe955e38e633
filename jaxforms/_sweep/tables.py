"""Columns as *tables*: arrays from which a block of members takes its rows.

Each function here makes the table of one kind of column. It returns None if the values need
compilations of their own.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxforms._base.types import Tree
from jaxforms._inputs.checks import as_count, is_numeric, require_finite
from jaxforms._march.options import Options
from jaxforms._problem.args import refuse_nan
from jaxforms._problem.problem import Problem, keeps_integers
from jaxforms._problem.system import System
from jaxforms._sweep.columns import Column, stacked
from jaxforms._trainers.base import Trainer
from jaxforms.forms import Constant, Uniform
from jaxforms.forms._starts import Start, as_start


class Table(NamedTuple):
    rows: Tree  # arrays that lead with the axis
    typical: Any  # the value with which a group is built and compiled
    extremes: tuple[Any, ...] = ()  # if these pass the checks of a solve, all values do


class Context(NamedTuple):
    """What else of the sweep decides on a table."""

    problem: Problem
    system: System  # of the first member
    trainer: Any  # as it was given for all members, if it was
    names: list[str]  # of all columns


def no_table(column: Column, context: Context) -> None:
    return None


def of_field(column: Column, context: Context) -> Table | None:
    """For a numeric field of the problem, or a part of one."""
    rows, is_args = field_rows(column, context.problem), column.field == "args"
    if rows is None or any(name.startswith(column.name + ".") for name in context.names):
        return None
    # Integers that the equation uses as an index or a shape are part of its structure.
    static_kinds = "biu" if is_args and keeps_integers(context.problem) else "b"
    if any(leaf.dtype.kind in static_kinds for leaf in jax.tree.leaves(rows)):
        return None
    for leaf in jax.tree.leaves(rows):
        (refuse_nan if is_args else require_finite)(leaf, f"the axis {column.name!r}")
    return Table(rows=rows, typical=jax.tree.map(lambda x: x[0], rows))


def field_rows(column: Column, problem: Problem) -> Tree | None:
    """The stacked values, in the containers that the problem makes of a single one."""
    rows = stacked(column.values, tuples_are_arrays=column.field != "args")
    if rows is None or column.name not in ("args", "t_span") or type(rows) is tuple:
        return rows
    # These two fields are tuples. A row of a matrix is the tuple, unless it fits the only argument.
    if isinstance(rows, np.ndarray) and rows.ndim > 1:
        shapes = [np.shape(x) if is_numeric(x) else None for x in problem.args]
        if column.name == "t_span" or shapes != [rows.shape[1:]]:
            return tuple(rows.swapaxes(0, 1))
    return tuple(rows) if type(rows) is list else (rows,)


def of_numbers(column: Column, context: Context) -> Table | None:
    """For an option that is one number, which must lie in a range and perhaps be whole."""
    rows = stacked(column.values)
    if not isinstance(rows, np.ndarray) or rows.ndim != 1:
        return None
    least_whole = rows[np.argmax(rows != np.round(rows.real))]
    return Table(rows=rows, typical=rows[0], extremes=(rows.min(), rows.max(), least_whole))


def of_atol(column: Column, context: Context) -> Table | None:
    if any(value is None for value in column.values):
        return None
    rows = np.array([Options.of({"atol": value}, context.system).atol for value in column.values])
    return Table(rows=rows, typical=column.values[0])


def of_orders(column: Column, context: Context) -> Table | None:
    """The highest order is compiled, and the members of lower ones mask some networks."""
    trainer = context.trainer
    if "trainer" in context.names or not (isinstance(trainer, Trainer) and trainer._masks_orders):
        return None
    rows = np.array([as_count(value, "order", 1) for value in column.values], np.int32)
    return Table(rows=rows, typical=rows.max())


def of_starts(column: Column, context: Context) -> Table | None:
    if not all(isinstance(value, Constant | Uniform) for value in column.values):
        return None
    rows = Start(*map(np.array, zip(*map(as_start, column.values), strict=True)))
    # An axis of seeds refuses a constant start, so if there is one it must be the typical one.
    return Table(rows=rows, typical=min(column.values, key=lambda x: isinstance(x, Uniform)))
