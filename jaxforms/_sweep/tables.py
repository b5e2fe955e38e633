"""Columns as tables: arrays from which a block of members takes its rows."""

from typing import Any

import jax
import numpy as np

from jaxforms._base.types import Tree
from jaxforms.inputs import as_count, as_reals, is_numeric, require_finite
from jaxforms.march.job import Job
from jaxforms.network import Constant, Start, Uniform
from jaxforms.plan import absolute_tolerance, relative_tolerance
from jaxforms.problem import Problem
from jaxforms.sweeps.axes import PROBLEM_NAMES, Column, stacked
from jaxforms.trainers.adam import Adam
from jaxforms.trainers.levenberg_marquardt import LevenbergMarquardt


def as_table(
    column: Column, columns: list[Column], problem: Problem, options: dict[str, Any]
) -> Tree | None:
    """The column as arrays, or None if its values need compilations of their own."""
    name, values, names = column.name, column.values, [c.name for c in columns]
    if column.field in ("u0", "du0", "args", "t_span"):
        table = _like_field(column, problem)
        # Integers that the equation uses as an index or a shape are part of its structure.
        static = "biu" if column.field == "args" and problem.has_static_integers else "b"
        is_static = table is None or any(x.dtype.kind in static for x in jax.tree.leaves(table))
        parts = [c for c in columns if c.name.startswith(name + ".")]
        return None if is_static or parts else table
    if name == "order":
        # Other optimisers may couple the weights, through a norm for instance.
        masks = (
            isinstance(options.get("trainer"), Adam | LevenbergMarquardt) and "trainer" not in names
        )
        return np.array([as_count(x, "order", 1) for x in values], np.int32) if masks else None
    if name == "init" and all(isinstance(x, Constant | Uniform) for x in values):
        return Start(*map(np.array, zip(*(x.start() for x in values), strict=True)))
    if name == "atol" and all(x is not None for x in values):
        return np.arange(len(values))  # `checked` looks them up, once the state is known
    if name in ("rtol", "max_length", "learning_rate", "seed"):
        table = stacked(values)
        return table if isinstance(table, np.ndarray) and table.ndim == 1 else None
    return None


def _like_field(column: Column, problem: Problem) -> Tree | None:
    """The stacked values, in the containers that the problem makes of a single one."""
    table = stacked(column.values, tuples_are_arrays=column.field != "args")
    if table is None or column.name not in ("args", "t_span") or type(table) is tuple:
        return table
    if isinstance(table, np.ndarray) and table.ndim > 1:
        fits_one = [np.shape(x) for x in problem.args if is_numeric(x)] == [table.shape[1:]]
        if column.name == "t_span" or not (fits_one and len(problem.args) == 1):
            return tuple(table.swapaxes(0, 1))
    return tuple(table) if type(table) is list else (table,)


def typical_value(column: Column, table: Tree) -> Any:
    """The value with which a group is built and compiled."""
    if column.field in PROBLEM_NAMES:
        return jax.tree.map(lambda x: x[0], table)
    if column.name == "init":  # a seed axis needs every start to be random
        return min(column.values, key=lambda init: isinstance(init, Uniform))
    return table.max() if column.name == "order" else column.values[0]


def checked(column: Column, table: Tree, job: Job) -> Column:
    """The table after the checks that only its typical value has passed so far."""
    name = column.name
    if column.field == "args":
        if any(np.isnan(x).any() for x in jax.tree.leaves(table)):
            raise ValueError(f"the axis {name!r} holds NaN, which is not finite")
    elif column.field in PROBLEM_NAMES:
        require_finite(table, f"the axis {name!r}")
        if column.field == "t_span" and job.plan.edges is not None:
            raise ValueError(
                "edges belong to one span: to sweep t_span, give `subdomains` as a count"
            )
    elif name == "atol":
        table = np.array([absolute_tolerance(job.system, x) for x in column.values])
    elif name == "rtol":
        table = relative_tolerance(as_reals(table, name))
    elif name == "seed":
        for extreme in (table.min(), table.max(), table[np.argmax(table % 1 != 0)]):
            as_count(extreme, name, 0, 2**32 - 1)
    elif (
        name in ("max_length", "learning_rate")
        and not (as_reals(table, name, finite=name != "max_length") > 0).all()
    ):
        raise ValueError(f"{name} must be positive, got {table.min()}")
    return column._replace(values=table)
