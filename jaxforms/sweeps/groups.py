"""The members of a sweep, in groups that share one compiled march.

A column whose values only change numbers in the job is *batched*: it becomes a table, and a
block of members gets its rows. Every other column splits the grid into groups.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxforms.arrays import Tree
from jaxforms.form import Form
from jaxforms.inputs import as_count, as_reals, is_numeric, require_finite
from jaxforms.march.job import Job
from jaxforms.network import Constant, Start, Uniform
from jaxforms.plan import absolute_tolerance, make_plan, relative_tolerance
from jaxforms.problem import Problem
from jaxforms.solve import make_job
from jaxforms.sweeps.axes import FORM_NAMES, PROBLEM_NAMES, TRAINER_NAMES, Column, stacked
from jaxforms.sweeps.batches import assign, batched_plan, batched_system
from jaxforms.trainers.adam import Adam
from jaxforms.trainers.levenberg_marquardt import LevenbergMarquardt

Options = dict[str, Any]


@dataclass(frozen=True)
class Group:
    problem: Problem
    job: Job  # of a typical member, with the highest order
    shape: tuple[int, ...]
    members: np.ndarray  # flat positions in the grid, ascending
    tables: list[Column]

    def values(self, members: np.ndarray, field: str | None = None) -> dict[str, Tree]:
        """What these members have in each table, or in those of one field."""
        columns = [column for column in self.tables if field in (None, column.field)]
        index = np.unravel_index(members, self.shape) if columns else ()
        return {c.name: jax.tree.map(itemgetter(index[c.axis]), c.values) for c in columns}

    def extent(self) -> tuple[float, float]:
        """The earliest and the latest time of any member."""
        values = self.values(self.members, "t_span")
        system = batched_system(self.problem, values, len(self.members))
        return min(system.t0.min(), system.t1.min()), max(system.t0.max(), system.t1.max())

    def leaves(self, members: np.ndarray) -> list[np.ndarray]:
        """The leaves of the job, with a leading axis on those that differ by member."""
        values = self.values(members)
        system = batched_system(self.problem, values, len(members))
        job = replace(self.job, system=system, plan=batched_plan(self.job.plan, values))
        pairs = zip(jax.tree.leaves(job), jax.tree.leaves(self.job), strict=True)
        return [np.asarray(leaf, like.dtype) for leaf, like in pairs]


def make_groups(
    problem: Problem, shape: tuple[int, ...], columns: list[Column], options: Options
) -> list[Group]:
    # A whole value comes before any part of it: `form` before `order`, `args` before `args.0`.
    columns = sorted(
        columns, key=lambda c: (c.name not in ("form", "trainer", "init"), c.name.count("."))
    )
    tables = {c.name: _table(c, columns, problem, options) for c in columns}
    batched = [c._replace(values=tables[c.name]) for c in columns if tables[c.name] is not None]
    groups = []
    for chosen, members in _partition(shape, [c for c in columns if tables[c.name] is None]):
        typical = {c.name: _typical(c, tables[c.name]) for c in columns if c.name not in chosen}
        values = {c.name: (chosen | typical)[c.name] for c in columns}
        own_problem, job = _member(problem, values, options)
        own_tables = [_checked(column, own_problem, job) for column in batched]
        groups.append(Group(own_problem, job, shape, members, own_tables))
    if len({group.job.system.signature.state for group in groups}) > 1:
        raise ValueError("all members of a sweep need states of one shape: check the axis of u0")
    return groups


def _table(
    column: Column, columns: list[Column], problem: Problem, options: Options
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
        return (
            None
            if "u0" in names or "args" in names
            else np.array([absolute_tolerance(problem.system, x) for x in values])
        )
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


def _typical(column: Column, table: Tree) -> Any:
    if column.field in PROBLEM_NAMES:
        return jax.tree.map(lambda x: x[0], table)
    if column.name == "init":  # a seed axis needs every start to be random
        return min(column.values, key=lambda init: isinstance(init, Uniform))
    return table.max() if column.name == "order" else column.values[0]


def _partition(
    shape: tuple[int, ...], columns: list[Column]
) -> Iterator[tuple[Options, np.ndarray]]:
    """Each combination of the values of `columns`, with the members that have it."""
    choices = []
    for axis, length in enumerate(shape):
        own = [column for column in columns if column.axis == axis]
        alike: dict[Any, list[int]] = {}
        for i in range(length if own else 0):
            alike.setdefault(tuple(_identity(column.values[i], i) for column in own), []).append(i)
        choices.append([np.array(indices) for indices in alike.values()] or [np.arange(length)])
    for indices in itertools.product(*choices):
        members = np.ravel_multi_index(np.ix_(*indices), shape).ravel()
        yield {c.name: c.values[indices[c.axis][0]] for c in columns}, members


def _identity(value: Any, position: int) -> Any:
    return (value,) if isinstance(value, str | int | float | np.number) else position


def _member(problem: Problem, values: Options, options: Options) -> tuple[Problem, Job]:
    """One member, through the same checks as its own solve."""
    fields: Options = {}
    options = dict(options)
    for name, value in values.items():
        field = name.split(".")[0]
        if field in PROBLEM_NAMES:
            fields[field] = assign(fields.get(field, getattr(problem, field)), name, value)
        elif name in FORM_NAMES:
            options["form"] = replace(options.get("form") or Form(), **{name: value})
        elif name in TRAINER_NAMES:
            if not hasattr(options.get("trainer"), name):
                raise ValueError(
                    f"the axis {name!r} needs a trainer that has one, such as Adam(epochs)"
                )
            options["trainer"] = replace(options["trainer"], **{name: value})
        elif name == "seed":
            init = options.get("init") or Uniform(-0.5, 0.5)
            if not isinstance(init, Uniform):
                raise ValueError(f"the axis 'seed' needs init=Uniform(low, high), got {init!r}")
            options["init"] = replace(init, seed=value)
        else:
            options[name] = value
    problem = problem.replace(**fields) if fields else problem
    budget, t_eval = options.pop("max_subdomains", None), options.pop("t_eval", None)
    # Members may differ in their spans, so the sweep checks the output times against them all.
    plan = make_plan(problem.system, **options).with_outputs(t_eval)
    return problem, make_job(problem.system, plan, budget)


def _checked(column: Column, problem: Problem, job: Job) -> Column:
    """The table after the checks that only its typical value has passed so far."""
    name, table = column.name, column.values
    if column.field == "args":
        if any(np.isnan(x).any() for x in jax.tree.leaves(table)):
            raise ValueError(f"the axis {name!r} holds NaN, which is not finite")
    elif column.field in PROBLEM_NAMES:
        require_finite(table, f"the axis {name!r}")
        if column.field == "t_span" and job.plan.edges is not None:
            raise ValueError(
                "edges belong to one span: to sweep t_span, give `subdomains` as a count"
            )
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
