"""The eager march: compiled chunks, run from Python until every member has finished.

Between chunks Python can draw a bar, hear Ctrl-C, and take the rows out of the buffers, so
nothing is padded to a capacity. Where the chunks end has no effect on the result.
"""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxforms._base.precision import real_dtype
from jaxforms._base.status import RUNNING
from jaxforms._march.job import Job
from jaxforms._program.settings import own_settings
from jaxforms._program.sharding import no_mesh
from jaxforms._record.record import Description, Outcome, Ragged, Record, by_owner
from jaxforms._solve.chunks import Layout, compile_chunk

CHUNK_SECONDS = 0.15
_LEAST_FUEL = 2.0
_KEPT_RUNNERS = 128

Report = Callable[[float], object]  # is told how many members' worth of work is done


def march_eagerly(job: Job, report: Report) -> Record:
    """A single solve is a block of one member."""
    leaves, tree = jax.tree.flatten(job)
    with no_mesh():
        runner = _runner(tree, tuple((x.shape, x.dtype) for x in leaves), None)
        return runner.run(leaves, 1, report).only_member()


def block_runner(job: Job, layout: Layout) -> Runner:
    """The compiled march of blocks of members like `job`."""
    leaves, tree = jax.tree.flatten(job)
    return _runner(tree, tuple((x.shape, x.dtype) for x in leaves), layout)


class Runner:
    """One compiled chunk, and the fuel with which it runs for about `CHUNK_SECONDS`."""

    def __init__(self, tree: Any, shapes: tuple[Any, ...], layout: Layout | None) -> None:
        self.tree = tree
        self.job: Job = tree.unflatten([jax.ShapeDtypeStruct(*shape) for shape in shapes])
        self.description = self.job.description
        self.members = layout.members if layout else 1
        self.chunk = compile_chunk(self.job, layout)
        self.fuel, self.quickest = _LEAST_FUEL, np.inf

    @own_settings()
    def run(self, leaves: list[Array], count: int, report: Report) -> Record:
        """The record of the first `count` members, with their rows one after the other."""
        leaves = self.chunk.placed(leaves)
        carry, harvest = self.chunk.first_carry, _Harvest(self.description)
        if count < self.members:
            carry = carry.skipping_after(count)
        while True:
            began = time.perf_counter()
            carry, record = self.chunk.run(leaves, carry, np.asarray(self.fuel, real_dtype()))
            record = _of_members(record, count)
            self.pace(record.outcome[:, -1].max(), time.perf_counter() - began)
            outcome = harvest.add(record, lambda: self.tree.unflatten(leaves).plan.t_eval)
            if not (outcome.status == RUNNING).any():
                return harvest.record()
            report(self._done(outcome))

    def pace(self, spent: float, seconds: float) -> None:
        # A chunk's fixed cost, such as a long t_eval, must not starve the march of fuel.
        self.quickest = min(self.quickest, seconds)
        self.fuel = max(_LEAST_FUEL, spent * (CHUNK_SECONDS + 2 * self.quickest) / seconds)

    def _done(self, outcome: Outcome) -> float:
        span = np.maximum(abs(outcome.t1 - outcome.t0), np.finfo(outcome.end.dtype).tiny)
        share = outcome.end / span
        if outcome.epochs.all() and not self.job.plan.adaptive:  # also within one long subdomain
            share = outcome.counts.iterations / outcome.epochs / self.job.stop_count
        return float(np.where(outcome.status == RUNNING, np.minimum(share, 1), 1).sum())


_runner = lru_cache(maxsize=_KEPT_RUNNERS)(Runner)


def _of_members(record: Record, count: int) -> Record:
    """As NumPy arrays that lead with the real members."""
    members = None if record.outcome.ndim == 1 else slice(count)
    return Record(*(None if x is None else np.asarray(x)[members] for x in record))


class _Harvest:
    """What the chunks of one run have left so far."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.rows: list[Ragged] = []
        self.crossings: list[Ragged] = []
        self.u_eval: Array | None = None
        self.packed = np.empty(0)  # the latest outcome, of which `outcome` is a view
        self.outcome: Outcome | None = None

    def add(self, record: Record, t_eval: Callable[[], Array]) -> Outcome:
        earlier, self.packed = self.outcome, record.outcome[:, :-1].copy()
        self.outcome = outcome = self.description.outcome.unpack(self.packed)
        if record.rows is not None:
            self.rows.append(_in_use(record.rows, outcome.rows))
        if record.crossings is not None:
            self.crossings.append(_in_use(record.crossings, outcome.crossings))
        if earlier is None or record.u_eval is None:
            self.u_eval = record.u_eval
        else:  # a chunk knows the output times from where it began
            elapsed = earlier.direction[:, None] * (np.ravel(t_eval()) - earlier.t0[:, None])
            is_new = np.maximum(elapsed, 0) >= earlier.end[:, None]
            self.u_eval = np.where(is_new[..., None], record.u_eval, self.u_eval)
        if earlier is not None:
            outcome.rows[:] += earlier.rows
            outcome.crossings[:] += earlier.crossings
        return outcome

    def record(self) -> Record:
        return Record(
            outcome=self.packed,
            rows=by_owner(self.rows),
            crossings=by_owner(self.crossings),
            u_eval=self.u_eval,
        )


def _in_use(buffers: Float[np.ndarray, "members slots packed"], counts: np.ndarray) -> Ragged:
    owners, slots = np.nonzero(np.arange(buffers.shape[1]) < counts[:, None])
    return Ragged(owners=owners, entries=buffers[owners, slots])
