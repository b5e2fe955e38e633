"""The results of some members of a sweep that share a description."""

from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxforms._base.capacity import SWEEP_VALUES
from jaxforms._record import codec, dense
from jaxforms._record.record import Description, Outcome, Ragged, Record, by_owner
from jaxforms._solve.solution import Solution
from jaxforms._sweep.groups import Members
from jaxforms.forms._ansatz import Ansatz

Positions = Int[np.ndarray, "chosen"]  # of members within a part
_RAGGED = "rows", "crossings"  # arrays of a record, each named like its count in the outcome


class Occurrences(NamedTuple):
    """Every time that one event occurred."""

    member: Int[np.ndarray, "crossings"]
    number: Int[np.ndarray, "crossings"]  # among those of the member
    t: Float[np.ndarray, "crossings"]


class Part(NamedTuple):
    """The rows and crossings of the members lie one after the other, without padding."""

    description: Description
    members: Members
    record: Record

    @property
    def outcome(self) -> Outcome:
        return self.description.outcome.unpack(self.record.outcome)

    def take(self, chosen: Positions) -> Part:
        outcome = self.outcome
        arrays = {
            name: array[_entries(getattr(outcome, name), chosen) if name in _RAGGED else chosen]
            for name, array in codec.as_arrays(self.record).items()
        }
        return self._replace(members=self.members[chosen], record=self.record._replace(**arrays))

    def as_solution(self, t_eval: np.ndarray | None) -> Solution:
        """The part's one member."""
        record = self.record.only_member()
        return Solution(_record=record, t_eval=t_eval, _description=self.description)

    def with_order(self, order: int) -> Part:
        """Without the networks past `order`, which were masked."""
        old, rows = self.description, self.record.rows
        new = replace(old, ansatz=Ansatz(replace(old.ansatz.form, order=order)))
        if rows is not None:
            row = old.row.unpack(rows)
            rows = new.row.pack(row._replace(data=row.data[:, :order]))
        return self._replace(description=new, record=self.record._replace(rows=rows))

    def occurrences(self, event: int) -> Occurrences:
        outcome, crossing = self.outcome, self.description.crossing.unpack(self.record.crossings)
        is_own = crossing.event == event
        owners = np.repeat(np.arange(len(self.members)), outcome.crossings.astype(int))[is_own]
        return Occurrences(
            member=self.members[owners],
            number=np.arange(len(owners)) - np.searchsorted(owners, owners),
            t=outcome.t0[owners] + outcome.direction[owners] * crossing.elapsed[is_own],
        )

    def evaluate(
        self, t: Float[np.ndarray, "times"], slope: bool
    ) -> Float[np.ndarray, "members times states"]:
        """Flat states or slopes; NaN where nothing was solved."""
        outcome, rows, count = self.outcome, self.record.rows, len(self.members)
        assert rows is not None
        values = np.empty((count, len(t), outcome.u_end.shape[1]), rows.dtype)
        first_rows = np.append(0, np.cumsum(outcome.rows.astype(int)))
        step = max(1, SWEEP_VALUES // max(len(t), 1))
        for first in range(0, count, step):
            block = slice(first, min(first + step, count))
            own = jax.tree.map(itemgetter(block), outcome)
            own_rows = rows[first_rows[block.start] : first_rows[block.stop]]
            values[block] = dense.evaluate_members(self.description, own, own_rows, t, slope)
        return values


def _entries(counts: Float[np.ndarray, "members"], chosen: Positions) -> Int[np.ndarray, "entries"]:
    """Where the entries of the `chosen` members lie, if each member has so many."""
    counts = counts.astype(int)
    ends, own = np.cumsum(counts)[chosen], counts[chosen]
    return np.repeat(ends - np.cumsum(own), own) + np.arange(own.sum())


class Collector:
    """Puts the blocks of one group in order, in whatever order they finish."""

    def __init__(self, description: Description, members: Members) -> None:
        self.description, self.members = description, members
        self.is_done = np.zeros(len(members), bool)
        self.whole: dict[str, np.ndarray] = {}
        self.ragged: dict[str, list[Ragged]] = {name: [] for name in _RAGGED}

    def missing(self) -> Members:
        return self.members[~self.is_done]

    def add(self, members: Members, record: Record) -> None:
        block, at = Part(self.description, members, record), np.searchsorted(self.members, members)
        is_new = ~self.is_done[at]
        if not is_new.all():  # two runs on one checkpoint may have cut their blocks differently
            block, at = block.take(np.flatnonzero(is_new)), at[is_new]
        self.is_done[at] = True
        for name, array in codec.as_arrays(block.record).items():
            if name in _RAGGED:
                owners = np.repeat(at, getattr(block.outcome, name).astype(int))
                self.ragged[name].append(Ragged(owners=owners, entries=array))
                continue
            if name not in self.whole:
                self.whole[name] = np.empty((len(self.members), *array.shape[1:]), array.dtype)
            self.whole[name][at] = array

    def finish(self) -> Part:
        arrays = self.whole | {name: by_owner(pieces) for name, pieces in self.ragged.items()}
        return Part(self.description, self.members, Record(*map(arrays.get, Record._fields)))
