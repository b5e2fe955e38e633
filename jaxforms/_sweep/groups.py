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

from jaxforms._base.types import Tree
from jaxforms.form import Form
from jaxforms.march.job import Job
from jaxforms.network import Uniform
from jaxforms.plan import make_plan
from jaxforms.problem import Problem
from jaxforms.solve import make_job
from jaxforms.sweeps.axes import FORM_NAMES, PROBLEM_NAMES, TRAINER_NAMES, Column
from jaxforms.sweeps.batches import assign, batched_plan, batched_system
from jaxforms.sweeps.tables import as_table, checked, typical_value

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
    tables = {c.name: as_table(c, columns, problem, options) for c in columns}
    batched = [c for c in columns if tables[c.name] is not None]
    groups = []
    for chosen, members in _partition(shape, [c for c in columns if tables[c.name] is None]):
        typical = {
            c.name: typical_value(c, tables[c.name]) for c in columns if c.name not in chosen
        }
        values = {c.name: (chosen | typical)[c.name] for c in columns}
        own_problem, job = _member(problem, values, options)
        own_tables = [checked(column, tables[column.name], job) for column in batched]
        groups.append(Group(own_problem, job, shape, members, own_tables))
    if len({group.job.system.signature.state for group in groups}) > 1:
        raise ValueError("all members of a sweep need states of one shape: check the axis of u0")
    return groups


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
