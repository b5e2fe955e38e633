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
from jax import Array
from jaxtyping import Int

from jaxforms._base.types import Tree
from jaxforms._march.job import Job
from jaxforms._problem.problem import Problem, system_of
from jaxforms._sweep.axes import axis_named, is_of_problem, wholes_first, with_values
from jaxforms._sweep.batches import system_of_members
from jaxforms._sweep.calls import Call
from jaxforms._sweep.columns import Column
from jaxforms._sweep.tables import Context, Table

Members = Int[np.ndarray, "members"]  # flat positions in the grid, ascending


@dataclass(frozen=True)
class Group:
    problem: Problem  # of a typical member
    job: Job
    shape: tuple[int, ...]  # of the grid
    members: Members
    batched: list[Column]  # with the rows of their tables as values

    def values(self, members: Members, field: str | None = None) -> dict[str, Tree]:
        """What these members have in each batched column, or in those of one field."""
        columns = [column for column in self.batched if field in (None, column.field)]
        index = np.unravel_index(members, self.shape) if columns else ()
        return {c.name: jax.tree.map(itemgetter(index[c.axis]), c.values) for c in columns}

    def extent(self) -> tuple[float, float]:
        """The earliest and the latest time of any member."""
        values = self.values(self.members, "t_span")
        system = system_of_members(self.problem, values, len(self.members))
        return min(system.t0.min(), system.t1.min()), max(system.t0.max(), system.t1.max())

    def leaves(self, members: Members) -> list[Array]:
        """The leaves of the job, with a leading axis on those that differ by member."""
        values = self.values(members)
        system = system_of_members(self.problem, values, len(members))
        job = replace(self.job, system=system, plan=self.job.plan.for_members(values))
        pairs = zip(jax.tree.leaves(job), jax.tree.leaves(self.job), strict=True)
        return [leaf if leaf is like else np.asarray(leaf, like.dtype) for leaf, like in pairs]


def make_groups(call: Call, shape: tuple[int, ...], columns: list[Column]) -> list[Group]:
    columns = sorted(columns, key=lambda column: wholes_first(column.name))
    tables = _tables(call, columns)
    batched = [c._replace(values=tables[c.name].rows) for c in columns if c.name in tables]
    typical = {name: table.typical for name, table in tables.items()}
    groups: list[Group] = []
    for chosen, members in _partition(shape, [c for c in columns if c.name not in tables]):
        problem, job = with_values(call, typical | chosen).build()
        if not groups:
            _check_extremes(call, typical | chosen, tables)
        groups.append(
            Group(problem=problem, job=job, shape=shape, members=members, batched=batched)
        )
    _require_alike(groups)
    return groups


def _tables(call: Call, columns: list[Column]) -> dict[str, Table]:
    """The table of each column that has one."""
    context = Context(
        problem=call.problem,
        system=system_of(call.problem),
        trainer=call.options.get("trainer"),
        names=[column.name for column in columns],
    )

    def tables_of(columns: list[Column], context: Context) -> dict[str, Table]:
        tables = {c.name: axis_named(c.name).table(c, context) for c in columns}
        return {name: table for name, table in tables.items() if table is not None}

    # The problem's axes come first, since they may change the state that an option must fit.
    own = [column for column in columns if is_of_problem(column.name)]
    tables = tables_of(own, context)
    first = {c.name: tables[c.name].typical if c.name in tables else c.values[0] for c in own}
    if others := [column for column in columns if not is_of_problem(column.name)]:
        system = system_of(with_values(call, first).changed_problem())
        tables |= tables_of(others, context._replace(system=system))
    return tables


def _check_extremes(call: Call, values: dict[str, Any], tables: dict[str, Table]) -> None:
    for name, table in tables.items():
        for extreme in table.extremes:
            with_values(call, values | {name: extreme}).build()


def _require_alike(groups: list[Group]) -> None:
    if len({group.job.system.signature.state for group in groups}) > 1:
        raise ValueError("all members of a sweep need states of one shape: check the axis of u0")
    for group in groups:
        if group.job.plan.edges is not None and any(c.field == "t_span" for c in group.batched):
            raise ValueError(
                "edges belong to one span: to sweep t_span, give `subdomains` as a count"
            )


def _partition(
    shape: tuple[int, ...], columns: list[Column]
) -> Iterator[tuple[dict[str, Any], Members]]:
    """Each combination of the values of `columns`, with the members that have it."""
    classes = [
        _alike_positions(length, [column for column in columns if column.axis == axis])
        for axis, length in enumerate(shape)
    ]
    for positions in itertools.product(*classes):
        members = np.ravel_multi_index(np.ix_(*positions), shape).ravel()
        yield {c.name: c.values[positions[c.axis][0]] for c in columns}, members


def _alike_positions(length: int, columns: list[Column]) -> list[np.ndarray]:
    """The positions along one axis, in classes that have the same values in all `columns`."""
    if not columns:
        return [np.arange(length)]

    def identity(value: Any, position: int) -> Any:
        return (value,) if isinstance(value, str | int | float | np.number) else position

    classes: dict[Any, list[int]] = {}
    for i in range(length):
        classes.setdefault(tuple(identity(column.values[i], i) for column in columns), []).append(i)
    return [np.array(positions) for positions in classes.values()]
