"""The result of a solve: the chained neural form, and what is known about it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxforms import curve, plots, summary
from jaxforms._base.archive import PathLike, write
from jaxforms._base.status import Status
from jaxforms._base.types import Tree
from jaxforms._program.tracers import is_traced, namespace
from jaxforms.inputs import as_reals
from jaxforms.network import Weights
from jaxforms.outcome import Outcome
from jaxforms.plan import require_within
from jaxforms.record import Description, Head, Record, Row
from jaxforms.storage import description_to_json, record_to_arrays
from jaxforms.trainers.descent import history_stride


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Solution(Outcome):
    """A chain of neural forms. It is a pytree, and a function of time.

    Arrays with an entry for each subdomain or event have exactly that length, except under a
    JAX transformation and for a batch from `jax.vmap`, where they are padded with NaN.
    """

    record: Record
    t_eval: Array
    description: Description = field(metadata={"static": True})

    def __call__(self, t: Any) -> Tree:
        """The state at times `t`, shape ``t.shape + u0.shape``.

        A known time outside the span is an error. A traced one gives NaN, as does a time that
        the solve did not reach.
        """
        return self._position(self._at(t, False))

    def derivative(self, t: Any) -> Tree:
        """The time derivative of the state, like ``sol(t)``."""
        if self.description.signature.second_order:
            return self._velocity(self._at(t, False))
        return self._position(self._at(t, True))

    def _at(self, t: Any, slope: bool) -> Array:
        rows, head, t = self._kept_rows, self.head, as_reals(t, "t")
        if head.end.ndim:
            return jax.vmap(lambda member: member._at(t, slope))(self)
        require_within(t, head.t0, head.t1, "t")
        values = curve.evaluate(self.description, head, rows, t.ravel(), slope)
        return values.reshape(t.shape + values.shape[1:])

    @cached_property
    def head(self) -> Head:
        return self.description.head.unpack(_on_host(self.record.head))

    @property
    def _flat_u_eval(self) -> Array:
        u_eval: Array = self.record.u_eval
        lead = self.head.end.shape
        times = self.t_eval.shape[len(lead) :]
        return u_eval.reshape(lead + times + u_eval.shape[-1:])

    def _states(self, flat: Array) -> Tree:
        return jax.tree.map(jnp.asarray, self.description.signature.state.unpack(flat))

    @property
    def _is_plain(self) -> bool:
        """Whether this is one solve, with known values."""
        return self.head.end.ndim == 0 and not is_traced(self.record)

    @property
    def success(self) -> Any:
        """Whether the solve reached the end of the span or a terminal event."""
        return bool(self.head.success) if self._is_plain else self.head.success

    @property
    def status(self) -> Any:
        """A `Status`; for a batch or under a trace, its integer value."""
        return Status(int(self.head.status)) if self._is_plain else self.head.status.astype("int32")

    @property
    def message(self) -> Any:
        """How the solve ended and, after a failure, the remedy. A list for a batch."""
        if is_traced(self.record):
            raise TypeError("a traced solution has no message yet: use .status or .success")
        if not self._is_plain:
            return [self._member(i).message for i in range(len(self.head.end))]
        return summary.message(self)

    def _member(self, i: int) -> "Solution":
        return jax.tree.map(lambda x: np.asarray(x)[i], self)

    @property
    def _kept_rows(self) -> Array:
        if self.record.rows is None:
            raise ValueError(
                "with t_eval only the values at those times are kept, as .u_eval: leave t_eval "
                "out to keep the subdomains"
            )
        return _on_host(self.record.rows)

    @cached_property
    def _rows(self) -> Row:
        """The subdomains, without the empty ones between stops that coincide."""
        rows = self._kept_rows
        used = np.arange(rows.shape[-2]) < self.head.rows[..., None]
        lengths = self.description.row.unpack(rows).length
        return self.description.row.unpack(self._chosen(rows, used & (lengths > 0)))

    def _chosen(self, entries: Array, chosen: Array) -> Array:
        if self._is_plain:
            return entries[chosen]
        order = jnp.argsort(~chosen, axis=-1, stable=True)[..., None]
        return jnp.take_along_axis(jnp.where(chosen[..., None], entries, jnp.nan), order, -2)

    @property
    def edges(self) -> Array:
        """The times at which the subdomains begin, then `t_end`."""
        head, starts = self.head, self._rows.start
        xp, t_end = namespace(starts), self.t_end[..., None]
        edges = head.t0[..., None] + head.direction[..., None] * starts
        edges = xp.concatenate([edges, t_end], -1)
        count = xp.sum(~xp.isnan(starts), -1, keepdims=True)
        index = np.arange(edges.shape[-1])
        return xp.where(index < count, edges, xp.where(index == count, t_end, np.nan))

    @property
    def weights(self) -> Weights:
        """The weights of all networks, with subdomains and flat states as leading axes."""
        if self.head.end.ndim:
            return jax.vmap(lambda member: member.weights)(self)
        return self.description.ansatz.weights(self._rows.data)

    @property
    def cost(self) -> Array:
        """The cost function of each subdomain at the end of its training."""
        return self._rows.cost

    @property
    def residual(self) -> Array:
        """The largest |G| that was met between the training points of each subdomain."""
        return self._rows.residual

    @property
    def gaps(self) -> Tree:
        """At each inner edge, the form's value less the value that it was handed. 0 for TSM."""
        if self.head.end.ndim:
            return jax.vmap(lambda member: member.gaps)(self)
        head, row = self.head, self._rows
        t0, h = head.t0 + head.direction * row.start, head.direction * row.length
        u, _ = self.description.ansatz.evaluate(row.data, t0, h, row.u0, 0 * h)
        return self._position((u - row.u0)[1:])

    @property
    def history(self) -> Array:
        """The cost during training, shape (subdomains, len(history_epochs))."""
        if is_traced(self.record):
            return self._rows.history
        return self._rows.history[..., : len(self.history_epochs)]

    @property
    def history_epochs(self) -> np.ndarray:
        """The epochs at which `history` was taken, counted across the stages."""
        if not self.description.history_size:
            raise ValueError("no history was kept: train with Adam(..., history=True)")
        epochs = int(self.head.epochs.max())
        stride = history_stride(epochs)
        return np.minimum(np.arange(stride, epochs + stride, stride), epochs)

    @cached_property
    def _crossings(self) -> list[Any]:
        if self.record.crossings is None:
            return []
        log, packing = _on_host(self.record.crossings), self.description.crossing
        used = np.arange(log.shape[-2]) < self.head.crossings[..., None]
        event, kinds = packing.unpack(log).event, self.description.signature.events
        return [packing.unpack(self._chosen(log, used & (event == k))) for k in range(len(kinds))]

    @property
    def t_events(self) -> list[Array]:
        """For each event, the times at which it occurred."""
        t0, direction = self.head.t0[..., None], self.head.direction[..., None]
        return [t0 + direction * crossing.elapsed for crossing in self._crossings]

    @property
    def u_events(self) -> list[Tree]:
        """For each event, the states at which it occurred, before any reset."""
        return [self._position(crossing.u) for crossing in self._crossings]

    @property
    def du_events(self) -> list[Tree]:
        """For a `SecondOrderODE`, u' beside `u_events`."""
        return [self._velocity(crossing.u) for crossing in self._crossings]

    plot = plots.trajectories
    plot_phase = plots.phase
    plot_lengths = plots.lengths
    plot_residual = plots.residual
    plot_history = plots.history

    def plot_error(self, problem: Any, ax: Any = None, **style: Any) -> Any:
        """Draw the size of `estimate_error` against time, and return the axes."""
        from jaxforms.estimate import estimate_error  # which needs `solve`, and so this module

        return plots.error(self, lambda t: estimate_error(problem, self, t), ax, **style)

    def save(self, path: PathLike) -> None:
        """Write one ``.npz`` file, which `jaxforms.load` opens without the model's code."""
        if is_traced(self.record):
            raise TypeError("a traced solution cannot be saved: return it from the function first")
        record = Record(*(None if x is None else np.asarray(x) for x in self.record))
        if self._is_plain:
            rows, crossings = int(self.head.rows), int(self.head.crossings)
            record = record._replace(
                rows=None if record.rows is None else record.rows[:rows],
                crossings=None if record.crossings is None else record.crossings[:crossings],
            )
        meta, arrays = description_to_json(self.description)
        write(path, "solution", meta, arrays | record_to_arrays(record, t_eval=self.t_eval))

    def __repr__(self) -> str:
        if not summary.is_readable(self.record.head):
            return f"Solution(head={self.record.head!r})"
        return summary.as_text(*summary.of_solution(self))

    def _repr_html_(self) -> str:
        return summary.as_html(*summary.of_solution(self))


def _on_host(array: Array) -> Array:
    """Known values as NumPy, which can slice them by their own lengths and compiles nothing."""
    return array if is_traced(array) else np.asarray(array)
