"""The result of a sweep: a grid of solutions with labelled axes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxforms._base import archive
from jaxforms._inputs.checks import as_reals, refuse_unknown
from jaxforms._problem.span import require_within
from jaxforms._program.tracers import is_traced
from jaxforms._record.record import Outcome
from jaxforms._solve import printing
from jaxforms._solve.result import Flat, Result
from jaxforms._solve.solution import Solution
from jaxforms._sweep import dataset, files, plots
from jaxforms._sweep.labels import Labels, name_of
from jaxforms._sweep.part import Occurrences, Part


class Spread(NamedTuple):
    """Statistics along one axis of the grid, over the members that succeeded."""

    min: np.ndarray
    median: np.ndarray
    max: np.ndarray
    mean: np.ndarray
    std: np.ndarray


class Sweep(Result):
    """A grid of solutions. Its arrays are NumPy's, and lead with the grid's `shape`.

    ``grid[i, j]`` is a `Solution`; with slices or fewer indices it is a smaller `Sweep`.
    """

    def __init__(self, labels: list[Labels], parts: list[Part], t_eval: Any) -> None:
        self._labels, self._parts, self.t_eval = labels, parts, t_eval
        self._description = parts[0].description  # for the state, which all members share
        self.shape = tuple(len(next(iter(axis.values()))) for axis in labels)

    @property
    def axes(self) -> dict[str, np.ndarray]:
        """The values of each name: numbers as an array, and anything else as text."""
        return {name: values for axis in self._labels for name, values in axis.items()}

    def _gathered(self, of_part: Callable[[Part], Any]) -> np.ndarray:
        whole = first = of_part(self._parts[0])
        if len(self._parts) > 1:
            whole = np.empty((np.prod(self.shape), *first.shape[1:]), first.dtype)
            for k, part in enumerate(self._parts):
                whole[part.members] = of_part(part) if k else first
        return whole.reshape(self.shape + whole.shape[1:])

    @cached_property
    def _outcome(self) -> Outcome:
        return self._description.outcome.unpack(self._gathered(lambda part: part.record.outcome))

    @cached_property
    def _flat_u_eval(self) -> np.ndarray:
        values = self._gathered(lambda part: part.record.u_eval)
        return values.reshape(self.shape + np.shape(self.t_eval) + values.shape[-1:])

    @property
    def success(self) -> np.ndarray:
        """Which members reached the end of their span or a terminal event."""
        return self._outcome.success

    @property
    def status(self) -> np.ndarray:
        """The `Status` of each member, as integers."""
        return self._outcome.status.astype(int)

    @property
    def cost(self) -> np.ndarray:
        """The mean cost of each member's subdomains; NaN after a failure."""
        outcome = self._outcome
        mean = outcome.counts.cost / np.maximum(outcome.counts.subdomains, 1)
        return np.where(outcome.success, mean, np.nan)

    @property
    def t_events(self) -> list[np.ndarray]:
        """For each event, the times at which it occurred, padded with NaN on a last axis."""
        return [self._times_of(event) for event in range(len(self._description.signature.events))]

    def _times_of(self, event: int) -> np.ndarray:
        of_parts = [part.occurrences(event) for part in self._parts]
        found = Occurrences(*map(np.concatenate, zip(*of_parts, strict=True)))
        times = np.full((np.prod(self.shape), found.number.max(initial=-1) + 1), np.nan)
        times[found.member, found.number] = found.t
        return times.reshape(self.shape + times.shape[1:])

    def _flat_at(self, t: Any, slope: bool) -> Flat:
        if self.t_eval is not None:
            raise ValueError("with t_eval only the values at those times are kept, as .u_eval")
        if is_traced(t):
            raise TypeError(
                "a sweep takes known times only; one member, grid[i], takes traced ones"
            )
        t, ends = as_reals(t, "t"), np.stack([self._outcome.t0, self._outcome.t1])
        require_within(t, ends.min(), ends.max(), "t")
        values = self._gathered(lambda part: part.evaluate(t.ravel(), slope))
        return values.reshape(self.shape + t.shape + values.shape[-1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        picks = self._picks(index if isinstance(index, tuple) else (index,))
        chosen = np.ravel_multi_index(np.ix_(*map(np.atleast_1d, picks)), self.shape).ravel()
        parts = []
        for part in self._parts:
            at = np.minimum(np.searchsorted(part.members, chosen), len(part.members) - 1)
            if (is_own := part.members[at] == chosen).any():
                parts.append(part.take(at[is_own])._replace(members=np.flatnonzero(is_own)))
        labels = [
            {name: values[pick] for name, values in axis.items()}
            for axis, pick in zip(self._labels, picks, strict=True)
            if pick.ndim
        ]
        return Sweep(labels, parts, self.t_eval) if labels else parts[0].as_solution(self.t_eval)

    def _picks(self, index: tuple[Any, ...]) -> list[np.ndarray]:
        """For each axis, the positions that `index` picks; a scalar if it drops the axis."""
        if len(index) > len(self.shape):
            raise IndexError(f"too many indices for a sweep of shape {self.shape}")
        if any(np.ndim(i) > 1 or i is None or i is ... for i in index):
            raise IndexError("index each axis by itself, with an integer, a slice or a flat list")
        index += (slice(None),) * (len(self.shape) - len(index))
        picks = [np.arange(length)[i] for length, i in zip(self.shape, index, strict=True)]
        if any(pick.size == 0 for pick in picks):
            raise IndexError("a sweep cannot be empty")
        return picks

    def _axis_index(self, axis: str | int) -> int:
        """The position in `shape` of the axis along which a name varies."""
        if not isinstance(axis, str):
            return range(len(self.shape))[axis]
        refuse_unknown([axis], list(self.axes), "axis", ValueError)
        return [axis in own for own in self._labels].index(True)

    def _scores(self, values: Any = None) -> np.ndarray:
        """`values` (by default `cost`), which lead with the grid's shape; NaN where it failed."""
        values = self.cost if values is None else np.asarray(values)
        if values.shape[: len(self.shape)] != self.shape:
            raise ValueError(f"values must lead with the shape {self.shape}, got {values.shape}")
        return np.where(self.success.T, values.T, np.nan).T

    def best_index(self, by: Any = None) -> tuple[int, ...]:
        """The successful member with the least `by`: one number each, by default `cost`."""
        scores = self._scores(by)
        if scores.shape != self.shape:
            raise ValueError(f"`by` must have the grid's shape {self.shape}, got {scores.shape}")
        if np.isnan(scores).all():
            raise ValueError("no member succeeded: see .status")
        return tuple(map(int, np.unravel_index(np.nanargmin(scores), self.shape)))

    def best(self, by: Any = None) -> Solution:
        """The solution at `best_index`."""
        return self[self.best_index(by)]

    def spread(self, axis: str | int, values: Any = None) -> Spread:
        """The spread along an axis of `values`, such as ``grid(t)``; by default of `cost`."""
        scores, k = np.ma.masked_invalid(self._scores(values)), self._axis_index(axis)
        return Spread(
            min=np.ma.filled(scores.min(k), np.nan),
            median=np.ma.filled(np.ma.median(scores, k), np.nan),
            max=np.ma.filled(scores.max(k), np.nan),
            mean=np.ma.filled(scores.mean(k), np.nan),
            std=np.ma.filled(scores.std(k), np.nan),
        )

    plot = plots.plot
    to_xarray = dataset.to_xarray

    def save(self, path: archive.PathLike) -> None:
        """Write one ``.npz`` file, which `jaxforms.load` opens without the model's code."""
        archive.write(path, "sweep", *files.encode(self._labels, self._parts, self.t_eval))

    def _table(self) -> printing.Table:
        axes = (
            f"{name_of(axis)} ({n:,})" for axis, n in zip(self._labels, self.shape, strict=True)
        )
        lines = {"axes": " x ".join(axes), "status": printing.statuses(self.status)}
        if len(self._parts) == 1:
            lines["method"] = printing.method(self._description)
        if not all(part.description.checked for part in self._parts):
            lines["tolerance"] = printing.UNCHECKED
        if self.success.any():
            lines["least cost"] = f"{np.nanmin(self.cost):.2e} at {self.best_index()}"
        return f"Sweep of shape {self.shape}", lines

    def __repr__(self) -> str:
        return printing.as_text(*self._table())

    def _repr_html_(self) -> str:
        return printing.as_html(*self._table())


def sweep_from(stored: archive.Archive) -> Sweep:
    grid = Sweep(*files.decode(stored))
    if sum(len(part.record.outcome) for part in grid._parts) != np.prod(grid.shape):
        raise ValueError("its members do not fill its axes")
    return grid
