"""The results of some members of a sweep that share a description."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxforms import curve
from jaxforms.form import Ansatz
from jaxforms.record import Description, Head, Record, interleave
from jaxforms.solution import Solution

_BLOCK_VALUES = 2**18


class Part(NamedTuple):
    """The rows and crossings of the members lie one after the other, without padding."""

    description: Description
    members: np.ndarray  # flat positions in the grid
    record: Record

    @property
    def head(self) -> Head:
        return self.description.head.unpack(self.record.head)

    def take(self, chosen: np.ndarray) -> "Part":
        """The members at these positions within the part."""
        head, (heads, rows, crossings, u_eval) = self.head, self.record
        record = Record(
            heads[chosen],
            None if rows is None else rows[_entries(head.rows, chosen)],
            None if crossings is None else crossings[_entries(head.crossings, chosen)],
            None if u_eval is None else u_eval[chosen],
        )
        return Part(self.description, self.members[chosen], record)

    def as_solution(self, t_eval: np.ndarray | None) -> Solution:
        """The part's one member."""
        return Solution(self.record.only_member(), t_eval, self.description)

    def with_order(self, order: int) -> "Part":
        """Without the networks past `order`, which were masked."""
        old, rows = self.description, self.record.rows
        new = replace(old, ansatz=Ansatz(replace(old.ansatz.form, order=order)))
        if rows is not None:
            row = old.row.unpack(rows)
            rows = new.row.pack(row._replace(data=row.data[:, :order]))
        return Part(new, self.members, self.record._replace(rows=rows))

    def event_times(self, k: int) -> tuple[np.ndarray, ...]:
        """For each occurrence of event `k`: its member, its number within that, and its time."""
        head, crossing = self.head, self.description.crossing.unpack(self.record.crossings)
        owners = np.repeat(np.arange(len(self.members)), head.crossings.astype(int))
        owners, elapsed = owners[crossing.event == k], crossing.elapsed[crossing.event == k]
        slots = np.arange(len(owners)) - np.searchsorted(owners, owners)
        return self.members[owners], slots, head.t0[owners] + head.direction[owners] * elapsed

    def evaluate(self, t: np.ndarray, slope: bool) -> np.ndarray:
        """Flat states or slopes, shape (members, len(t), states); NaN where nothing was solved."""
        head, rows = self.head, self.record.rows
        assert rows is not None
        values = np.empty((len(self.members), len(t), head.u_end.shape[1]), rows.dtype)
        offsets = np.append(0, np.cumsum(head.rows.astype(int)))
        step = max(1, _BLOCK_VALUES // max(len(t), 1))
        for first in range(0, len(values), step):
            block = slice(first, first + step)
            own = Head(*(field[block] for field in head))
            own_rows = rows[offsets[first] : offsets[min(first + step, len(values))]]
            values[block] = curve.evaluate_members(self.description, own, own_rows, t, slope)
        return values


def _entries(counts: Any, chosen: np.ndarray) -> np.ndarray:
    counts = counts.astype(int)
    ends, own = np.cumsum(counts)[chosen], counts[chosen]
    return np.repeat(ends - np.cumsum(own), own) + np.arange(own.sum())


class Collector:
    """Puts the blocks of one group in order, in whatever order they finish."""

    def __init__(self, description: Description, members: np.ndarray) -> None:
        self.description, self.members = description, members
        self.done = np.zeros(len(members), bool)
        self._whole: dict[str, np.ndarray] = {}
        self._ragged: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}

    def add(self, members: np.ndarray, record: Record) -> None:
        at = np.searchsorted(self.members, members)
        block = Part(self.description, members, record)
        if self.done[at].any():  # two runs on one checkpoint may have cut their blocks differently
            block, at = block.take(np.flatnonzero(~self.done[at])), at[~self.done[at]]
        self.done[at] = True
        for name, array in block.record._asdict().items():
            if array is None:
                continue
            if name in ("rows", "crossings"):
                owners = np.repeat(at, getattr(block.head, name).astype(int))
                self._ragged.setdefault(name, []).append((owners, array))
                continue
            if name not in self._whole:
                self._whole[name] = np.empty((len(self.members), *array.shape[1:]), array.dtype)
            self._whole[name][at] = array

    def finish(self) -> Part:
        arrays = self._whole | {name: interleave(pieces) for name, pieces in self._ragged.items()}
        return Part(self.description, self.members, Record(*map(arrays.get, Record._fields)))
