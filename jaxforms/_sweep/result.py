"""The result of a sweep: a grid of solutions with labelled axes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxforms import summary
from jaxforms._base.archive import Archive, PathLike, write
from jaxforms._base.types import Tree
from jaxforms._program.tracers import is_traced
from jaxforms.inputs import as_reals, refuse_unknown
from jaxforms.outcome import Outcome
from jaxforms.plan import require_within
from jaxforms.record import Head
from jaxforms.solution import Solution
from jaxforms.storage import (
    description_from_json,
    description_to_json,
    record_from_arrays,
    record_to_arrays,
)
from jaxforms.sweeps import views
from jaxforms.sweeps.labels import Axis, name_of
from jaxforms.sweeps.part import Part


class Spread(NamedTuple):
    """Statistics along one axis of the grid, over the members that succeeded."""

    min: np.ndarray
    median: np.ndarray
    max: np.ndarray
    mean: np.ndarray
    std: np.ndarray


class Sweep(Outcome):
    """A grid of solutions. Its arrays are NumPy's, and lead with the grid's shape.

    ``grid[i, j]`` is a `Solution`; with slices or fewer indices it is a smaller `Sweep`.
    """

    def __init__(self, labels: list[Axis], parts: list[Part], t_eval: Array) -> None:
        self.labels, self.parts, self.t_eval = labels, parts, t_eval
        self.description = parts[0].description  # for the state, which all members share
        self.shape = tuple(len(next(iter(axis.values()))) for axis in labels)

    @property
    def axes(self) -> dict[str, np.ndarray]:
        """The values of each name: numbers as an array, and anything else as text."""
        return {name: values for axis in self.labels for name, values in axis.items()}

    def _gathered(self, of_part: Callable[[Part], Any]) -> np.ndarray:
        whole = first = of_part(self.parts[0])
        if len(self.parts) > 1:
            whole = np.empty((np.prod(self.shape), *first.shape[1:]), first.dtype)
            for k, part in enumerate(self.parts):
                whole[part.members] = of_part(part) if k else first
        return whole.reshape(self.shape + whole.shape[1:])

    @cached_property
    def head(self) -> Head:
        return self.description.head.unpack(self._gathered(lambda part: part.record.head))

    @cached_property
    def _flat_u_eval(self) -> np.ndarray:
        values = self._gathered(lambda part: part.record.u_eval)
        return values.reshape(self.shape + np.shape(self.t_eval) + values.shape[-1:])

    @property
    def success(self) -> np.ndarray:
        """Which members reached the end of their span or a terminal event."""
        return self.head.success

    @property
    def status(self) -> np.ndarray:
        """The `Status` of each member, as integers."""
        return self.head.status.astype(int)

    @property
    def cost(self) -> np.ndarray:
        """The mean cost of each member's subdomains; NaN after a failure."""
        head = self.head
        return np.where(head.success, head.cost / np.maximum(head.subdomains, 1), np.nan)

    @property
    def t_events(self) -> list[np.ndarray]:
        """For each event, the times at which it occurred, padded with NaN on a last axis."""
        times = []
        for k in range(len(self.description.signature.events)):
            found = [part.event_times(k) for part in self.parts]
            members, slots, t = map(np.concatenate, zip(*found, strict=True))
            times.append(np.full((np.prod(self.shape), slots.max(initial=-1) + 1), np.nan))
            times[k][members, slots] = t
        return [t.reshape(self.shape + t.shape[1:]) for t in times]

    def __call__(self, t: Any) -> Tree:
        """The states at times `t`; NaN for a member that did not get there."""
        return self._position(self._at(t, False))

    def derivative(self, t: Any) -> Tree:
        """The time derivatives, like ``grid(t)``."""
        if self.description.signature.second_order:
            return self._velocity(self._at(t, False))
        return self._position(self._at(t, True))

    def _at(self, t: Any, slope: bool) -> np.ndarray:
        if self.t_eval is not None:
            raise ValueError("with t_eval only the values at those times are kept, as .u_eval")
        if is_traced(t):
            raise TypeError(
                "a sweep takes known times only; one member, grid[i], takes traced ones"
            )
        t, ends = as_reals(t, "t"), np.stack([self.head.t0, self.head.t1])
        require_within(t, ends.min(), ends.max(), "t")
        values = self._gathered(lambda part: part.evaluate(t.ravel(), slope))
        return values.reshape(self.shape + t.shape + values.shape[-1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) > len(self.shape):
            raise IndexError(f"too many indices for a sweep of shape {self.shape}")
        index += (slice(None),) * (len(self.shape) - len(index))
        if any(np.ndim(i) > 1 or i is None or i is ... for i in index):
            raise IndexError("index each axis by itself, with an integer, a slice or a flat list")
        picks = [np.arange(length)[i] for length, i in zip(self.shape, index, strict=True)]
        if any(pick.size == 0 for pick in picks):
            raise IndexError("a sweep cannot be empty")
        chosen = np.ravel_multi_index(np.ix_(*map(np.atleast_1d, picks)), self.shape).ravel()
        parts = []
        for part in self.parts:
            at = np.minimum(np.searchsorted(part.members, chosen), len(part.members) - 1)
            if (found := part.members[at] == chosen).any():
                parts.append(part.take(at[found])._replace(members=np.flatnonzero(found)))
        pairs = zip(self.labels, picks, strict=True)
        if labels := [{k: x[pick] for k, x in axis.items()} for axis, pick in pairs if pick.ndim]:
            return Sweep(labels, parts, self.t_eval)
        return parts[0].as_solution(self.t_eval)

    def axis_index(self, axis: str | int) -> int:
        """The position in `shape` of the axis along which a name varies."""
        if not isinstance(axis, str):
            return range(len(self.shape))[axis]
        refuse_unknown([axis], list(self.axes), "axis", ValueError)
        return [axis in own for own in self.labels].index(True)

    def scores(self, values: Any = None) -> np.ndarray:
        """`values` (by default `cost`), which lead with the grid's shape; NaN where it failed."""
        values = self.cost if values is None else np.asarray(values)
        if values.shape[: len(self.shape)] != self.shape:
            raise ValueError(f"values must lead with the shape {self.shape}, got {values.shape}")
        return np.where(self.success.T, values.T, np.nan).T

    def best_index(self, by: Any = None) -> tuple[int, ...]:
        """The successful member with the least `by`: one number each, by default `cost`."""
        scores = self.scores(by)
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
        scores, k = np.ma.masked_invalid(self.scores(values)), self.axis_index(axis)
        statistics = (
            scores.min(k),
            np.ma.median(scores, k),
            scores.max(k),
            scores.mean(k),
            scores.std(k),
        )
        return Spread(*(np.ma.filled(x, np.nan) for x in statistics))

    plot = views.plot
    to_xarray = views.to_xarray

    def save(self, path: PathLike) -> None:
        """Write one ``.npz`` file, which `jaxforms.load` opens without the model's code."""
        meta: dict[str, Any] = {"axes": [list(axis) for axis in self.labels], "parts": []}
        arrays = {f"axis_{k}": values for k, values in enumerate(self.axes.values())}
        for k, part in enumerate(self.parts):
            described, own = description_to_json(part.description)
            meta["parts"].append(described)
            own |= record_to_arrays(part.record, members=part.members)
            arrays |= {f"{k}.{name}": array for name, array in own.items()}
        write(
            path, "sweep", meta, arrays | ({} if self.t_eval is None else {"t_eval": self.t_eval})
        )

    @classmethod
    def from_archive(cls, archive: Archive) -> "Sweep":
        meta, arrays, parts = archive.meta, archive.arrays, []
        for k, described in enumerate(meta["parts"]):
            own = {name.split(".")[1]: x for name, x in arrays.items() if name.startswith(f"{k}.")}
            description = description_from_json(described, own)
            parts.append(Part(description, own["members"], record_from_arrays(own, description)))
        names = [name for axis in meta["axes"] for name in axis]
        labels = [
            {name: arrays[f"axis_{names.index(name)}"] for name in axis} for axis in meta["axes"]
        ]
        grid = cls(labels, parts, None if parts[0].record.u_eval is None else arrays["t_eval"])
        if sum(len(part.record.head) for part in parts) != np.prod(grid.shape):
            raise ValueError("its members do not fill its axes")
        return grid

    def _table(self) -> summary.Table:
        axes = (f"{name_of(axis)} ({n:,})" for axis, n in zip(self.labels, self.shape, strict=True))
        lines = {"axes": " x ".join(axes), "status": summary.statuses(self.status)}
        if len(self.parts) == 1:
            lines["method"] = summary.method(self.description)
        if not all(part.description.checked for part in self.parts):
            lines["tolerance"] = summary.UNCHECKED
        if self.success.any():
            lines["least cost"] = f"{np.nanmin(self.cost):.2e} at {self.best_index()}"
        return f"Sweep of shape {self.shape}", lines

    def __repr__(self) -> str:
        return summary.as_text(*self._table())

    def _repr_html_(self) -> str:
        return summary.as_html(*self._table())
