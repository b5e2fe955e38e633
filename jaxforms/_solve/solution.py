"""The result of a solve: the chained neural form, and what is known about it."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxforms._base import archive
from jaxforms._base.status import Status
from jaxforms._base.types import Tree
from jaxforms._inputs.checks import as_reals
from jaxforms._problem.problem import Problem, system_of
from jaxforms._problem.span import require_within
from jaxforms._problem.system import System
from jaxforms._program.caching import cached_if_known
from jaxforms._program.settings import own_settings
from jaxforms._program.tracers import is_traced, is_tracing, namespace, on_host
from jaxforms._record import codec, dense
from jaxforms._record.record import Crossing, Description, Outcome, Record, Row
from jaxforms._solve import plots, printing
from jaxforms._solve.reference import reference_values
from jaxforms._solve.result import Flat, Result
from jaxforms._trainers.weights.descent import history_stride
from jaxforms.forms import Weights

PerSubdomain = Float[Array, "*batch subdomains"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """A chain of neural forms. It is a pytree, and a function of time.

    Arrays with an entry for each subdomain or event have exactly that length, except under a
    JAX transformation and for a batch from `jax.vmap`, where they are padded with NaN.
    `t_eval` holds the output times that were asked for, or None.
    """

    _record: Record
    t_eval: Any
    _description: Description = field(metadata={"static": True})

    def _flat_at(self, t: Any, slope: bool) -> Flat:
        rows, outcome, t = self._kept_rows, self._outcome, as_reals(t, "t")
        if outcome.end.ndim:
            return jax.vmap(lambda member: member._flat_at(t, slope))(self)
        require_within(t, outcome.t0, outcome.t1, "t")
        values = dense.evaluate(self._description, outcome, rows, t.ravel(), slope)
        return values.reshape(t.shape + values.shape[1:])

    @cached_if_known
    def _outcome(self) -> Outcome:
        return self._description.outcome.unpack(on_host(self._record.outcome))

    @property
    def _flat_u_eval(self) -> Flat:
        u_eval: Array = self._record.u_eval
        lead = self._outcome.end.shape
        times = self.t_eval.shape[len(lead) :]
        return u_eval.reshape(lead + times + u_eval.shape[-1:])

    def _states(self, flat: Flat) -> Tree:
        return jax.tree.map(jnp.asarray, self._description.signature.state.unpack(flat))

    @property
    def _is_plain(self) -> bool:
        """Whether this is one solve, with known values."""
        return self._outcome.end.ndim == 0 and not is_traced(self._record)

    @property
    def success(self) -> Any:
        """Whether the solve reached the end of the span or a terminal event."""
        return bool(self._outcome.success) if self._is_plain else self._outcome.success

    @property
    def status(self) -> Any:
        """A `Status`; for a batch or under a trace, its integer value."""
        return (
            Status(int(self._outcome.status))
            if self._is_plain
            else self._outcome.status.astype("int32")
        )

    @property
    def message(self) -> Any:
        """How the solve ended and, after a failure, the remedy. A list for a batch."""
        if is_traced(self._record):
            raise TypeError("a traced solution has no message yet: use .status or .success")
        if not self._is_plain:
            return [self._member(i).message for i in range(len(self._outcome.end))]
        return printing.message(self)

    def _member(self, i: int) -> Solution:
        return jax.tree.map(lambda x: np.asarray(x)[i], self)

    @property
    def _kept_rows(self) -> Float[Array, "*batch rows packed"]:
        if self._record.rows is None:
            raise ValueError(
                "with t_eval only the values at those times are kept, as .u_eval: leave t_eval "
                "out to keep the subdomains"
            )
        return on_host(self._record.rows)

    @cached_if_known
    @own_settings()
    def _rows(self) -> Row:
        """The subdomains, without those that end where they begin."""
        rows = self._kept_rows
        xp, count = namespace(rows), self._outcome.rows[..., None]
        index, starts = np.arange(rows.shape[-2]), self._description.row.unpack(rows).start
        ends = xp.where(index + 1 < count, xp.roll(starts, -1, -1), self._outcome.end[..., None])
        return self._description.row.unpack(self._chosen(rows, (index < count) & (ends > starts)))

    def _chosen(self, entries: Array, chosen: Bool[Array, "*batch entries"]) -> Array:
        """The `chosen` entries, in front of NaN if their number is not known."""
        if self._is_plain:
            return entries[chosen]
        order = jnp.argsort(~chosen, axis=-1, stable=True)[..., None]
        return jnp.take_along_axis(jnp.where(chosen[..., None], entries, jnp.nan), order, -2)

    @property
    @own_settings()
    def edges(self) -> Float[Array, "*batch edges"]:
        """The times at which the subdomains begin, then `t_end`."""
        outcome, starts = self._outcome, self._rows.start
        xp, t_end = namespace(starts), self.t_end[..., None]
        edges = outcome.t0[..., None] + outcome.direction[..., None] * starts
        edges = xp.concatenate([edges, t_end], -1)
        count = xp.sum(~xp.isnan(starts), -1, keepdims=True)
        index = np.arange(edges.shape[-1])
        return xp.where(index < count, edges, xp.where(index == count, t_end, np.nan))

    @property
    @own_settings()
    def weights(self) -> Weights:
        """The weights of all networks, with subdomains and flat states as leading axes."""
        if self._outcome.end.ndim:
            return jax.vmap(lambda member: member.weights)(self)
        return self._description.ansatz.weights(self._rows.data)

    @property
    def cost(self) -> PerSubdomain:
        """The cost function of each subdomain at the end of its training."""
        return self._rows.cost

    @property
    def residual(self) -> PerSubdomain:
        """The largest |G| that was met between the training points of each subdomain."""
        return self._rows.residual

    @property
    @own_settings()
    def gaps(self) -> Tree:
        """At each inner edge, the form's value less the value that it was handed. 0 for TSM."""
        if self._outcome.end.ndim:
            return jax.vmap(lambda member: member.gaps)(self)
        outcome, row = self._outcome, self._rows
        t0, h = outcome.t0 + outcome.direction * row.start, outcome.direction * row.length
        u, _ = self._description.ansatz.evaluate(row.data, t0, h, row.u0, 0 * h)
        return self._position((u - row.u0)[1:])

    @property
    def history(self) -> Float[Array, "*batch subdomains epochs"]:
        """The cost during training, shape (subdomains, len(history_epochs))."""
        if is_traced(self._record):
            return self._rows.history
        return self._rows.history[..., : len(self.history_epochs)]

    @property
    def history_epochs(self) -> np.ndarray:
        """The epochs at which `history` was taken, counted across the stages."""
        if not self._description.history_size:
            raise ValueError("no history was kept: train with Adam(..., history=True)")
        epochs = int(self._outcome.epochs.max())
        stride = history_stride(epochs)
        return np.minimum(np.arange(stride, epochs + stride, stride), epochs)

    @cached_if_known
    @own_settings()
    def _crossings(self) -> list[Crossing]:
        """For each event, its crossings."""
        if self._record.crossings is None:
            return []
        log, packing = on_host(self._record.crossings), self._description.crossing
        used = np.arange(log.shape[-2]) < self._outcome.crossings[..., None]
        event, kinds = packing.unpack(log).event, self._description.signature.events
        return [packing.unpack(self._chosen(log, used & (event == k))) for k in range(len(kinds))]

    @property
    def t_events(self) -> list[Array]:
        """For each event, the times at which it occurred."""
        t0, direction = self._outcome.t0[..., None], self._outcome.direction[..., None]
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

    def plot_error(self, problem: Problem, ax: Any = None, **style: Any) -> Any:
        """Draw the size of `estimate_error` against time, and return the axes."""
        return plots.error(self, lambda t: self._error(system_of(problem), t), ax, **style)

    @own_settings()
    def _error(self, system: System, t: Any) -> Tree:
        """The difference at times `t` from a reference solve of the `system`."""
        description, t = self._description, as_reals(t, "t")
        if system.size != description.signature.state.size:
            raise ValueError("this solution is not of this problem: their states differ in size")
        values = self._flat_u_eval if self._is_t_eval(t) else self._flat_at(t, slope=False)
        edges = None if description.adaptive or self._record.rows is None else self.edges
        truth = reference_values(system, description, self._outcome, edges, t.ravel())
        # The problem's own containers, which a solution that was loaded may lack.
        error = jax.tree.map(
            jnp.asarray, system.signature.state.unpack(values - truth.reshape(values.shape))
        )
        return error[0] if description.signature.second_order else error

    def _is_t_eval(self, t: Array) -> bool:
        if self.t_eval is None or self.t_eval.shape != t.shape:
            return False
        return is_tracing() or np.array_equal(self.t_eval, t)

    def save(self, path: archive.PathLike) -> None:
        """Write one ``.npz`` file, which `jaxforms.load` opens without the model's code."""
        if is_traced(self._record):
            raise TypeError("a traced solution cannot be saved: return it from the function first")
        record = Record(*(None if x is None else np.asarray(x) for x in self._record))
        if self._is_plain:
            rows, crossings = int(self._outcome.rows), int(self._outcome.crossings)
            record = record._replace(
                rows=None if record.rows is None else record.rows[:rows],
                crossings=None if record.crossings is None else record.crossings[:crossings],
            )
        meta, arrays = codec.encode(self._description, record)
        times = {} if self.t_eval is None else {"t_eval": self.t_eval}
        archive.write(path, "solution", meta, arrays | times)

    def __repr__(self) -> str:
        if not printing.is_readable(self._record.outcome):
            return f"Solution({self._record.outcome!r})"
        return printing.as_text(*printing.of_solution(self))

    def _repr_html_(self) -> str:
        return printing.as_html(*printing.of_solution(self))


def solution_from(stored: archive.Archive) -> Solution:
    description, record = codec.decode(stored.meta, stored.arrays, stored.version)
    t_eval = None if record.u_eval is None else stored.arrays["t_eval"]
    return Solution(_record=record, t_eval=t_eval, _description=description)
