"""The eager march: compiled chunks, run from Python until every member has finished.

Between chunks Python can draw a bar, hear Ctrl-C, and take the rows out of the buffers, so
nothing is padded to a capacity. A single solve is a block without a member axis.
"""

import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, PartitionSpec

from jaxforms._base.precision import real_dtype
from jaxforms._base.status import RUNNING, Status
from jaxforms._base.trees import select
from jaxforms._program.kernels import as_one_kernel
from jaxforms._program.members import over_members
from jaxforms.march.job import Job, Room, find_stops
from jaxforms.march.loops import head_of, march, record_of
from jaxforms.march.state import State, empty_book, initial_state
from jaxforms.record import Head, Record, interleave

CHUNK_SECONDS = 0.15
BEGIN, RESUME, SKIP = range(3)  # what a chunk does with a member

Carry = tuple[Array, Array]  # the floats of a State; the order above, then its integers
Report = Callable[[float], object]  # is told how many members' worth of work is done


class Layout(NamedTuple):
    """How a block of members is run."""

    axes: tuple[int | None, ...]  # for each leaf of the job: 0 if it differs by member
    members: int  # on all devices together
    devices: tuple[Any, ...]


def march_in_chunks(job: Job, report: Report) -> Record:
    leaves, tree = jax.tree.flatten(job)
    runner = _runner(tree, tuple((x.shape, x.dtype) for x in leaves), None)
    return runner.run(leaves, 1, report).only_member()


def block_runner(job: Job, layout: Layout) -> "Runner":
    """The compiled march of blocks of members like `job`."""
    leaves, tree = jax.tree.flatten(job)
    return _runner(tree, tuple((x.shape, x.dtype) for x in leaves), layout)


class Runner:
    """One compiled chunk, and the fuel with which it runs for about `CHUNK_SECONDS`."""

    def __init__(self, tree: Any, shapes: tuple[Any, ...], layout: Layout | None) -> None:
        leaves = [jax.ShapeDtypeStruct(*shape) for shape in shapes]
        self.job: Job = tree.unflatten(leaves)
        self.members = layout.members if layout else 1
        self.fuel, self.quickest = 2.0, np.inf
        room = _room(self.job, layout.members // len(layout.devices) if layout else 1)
        blank = jax.eval_shape(initial_state, self.job)

        def chunk(leaves: list[Array], carry: Carry, fuel: Array) -> tuple[Carry, Record]:
            job, order = tree.unflatten(leaves), carry[1][0]
            state = select(order == RESUME, _unpack(carry, blank), initial_state(job))
            state = state._replace(status=jnp.where(order == SKIP, Status.SUCCESS, state.status))
            state, book = march(
                job, find_stops(job), room, _like(state, blank), empty_book(job, room, fuel)
            )
            record = record_of(job, head_of(job, state, book), book.rows, book.log)
            return _pack(state), record._replace(head=jnp.append(record.head, fuel - book.fuel))

        function = partial(as_one_kernel, chunk)
        lead = (layout.members,) if layout else ()
        self.start = [np.zeros(lead + x.shape, x.dtype) for x in jax.eval_shape(_pack, blank)]
        if layout:
            axes = list(layout.axes), (0, 0), None
            function = _on_devices(over_members(chunk, axes, self.job.in_turn), axes, layout)
            leaves = [
                x if axis is None else jax.ShapeDtypeStruct(lead + x.shape, x.dtype)
                for x, axis in zip(leaves, layout.axes, strict=True)
            ]
        fuel = np.zeros((), real_dtype())
        self.chunk = jax.jit(function).lower(leaves, tuple(self.start), fuel).compile()

    def run(self, leaves: list[Array], count: int, report: Report) -> Record:
        """The record of the first `count` members, with their rows one after the other."""
        description, carry = self.job.description, tuple(self.start)
        if count < self.members:
            carry = carry[0], carry[1].copy()
            carry[1][count:, 0] = SKIP
        rows, crossings, before, u_eval = [], [], None, None
        while True:
            began = time.perf_counter()
            carry, record = self.chunk(leaves, carry, np.asarray(self.fuel, real_dtype()))
            heads = self._of_members(record.head, count, 1)
            self._pace(heads[:, -1].max(), time.perf_counter() - began)
            head: Head = description.head.unpack(heads)
            if record.rows is not None:
                rows.append(_in_use(self._of_members(record.rows, count, 2), head.rows))
            if record.crossings is not None:
                log = self._of_members(record.crossings, count, 2)
                crossings.append(_in_use(log, head.crossings))
            if record.u_eval is not None:
                values = self._of_members(record.u_eval, count, 2)
                u_eval = values if before is None else self._merged(leaves, before, u_eval, values)
            if not (head.status == RUNNING).any():
                break
            before = head
            report(self._done(head))
        heads = heads[:, :-1].copy()
        head = description.head.unpack(heads)
        if before is not None:
            for counts, pieces in (head.rows, rows), (head.crossings, crossings):
                counts[:] = sum(np.bincount(owners, minlength=count) for owners, _ in pieces)
        return Record(heads, interleave(rows), interleave(crossings), u_eval)

    def _of_members(self, array: Array, count: int, ndim: int) -> np.ndarray:
        array = np.asarray(array)
        return array[None] if array.ndim == ndim else array[:count]

    def _pace(self, spent: float, seconds: float) -> None:
        # A chunk's fixed cost, such as a long t_eval, must not starve the march of fuel.
        self.quickest = min(self.quickest, seconds)
        self.fuel = max(2.0, spent * (CHUNK_SECONDS + 2 * self.quickest) / seconds)

    def _merged(self, leaves: list[Array], before: Head, old: Array, new: Array) -> np.ndarray:
        """A chunk knows the output times from where it began."""
        t = np.ravel(jax.tree.structure(self.job).unflatten(leaves).plan.t_eval)
        elapsed = np.maximum(before.direction[:, None] * (t - before.t0[:, None]), 0)
        return np.where((elapsed >= before.end[:, None])[..., None], new, old)

    def _done(self, head: Head) -> float:
        share = head.end / np.maximum(abs(head.t1 - head.t0), np.finfo(head.end.dtype).tiny)
        if head.epochs.all() and not self.job.plan.adaptive:  # also within one long subdomain
            share = head.iterations / head.epochs / self.job.stop_count
        return float(np.where(head.status == RUNNING, np.minimum(share, 1), 1).sum())


_runner = lru_cache(maxsize=128)(Runner)


def _room(job: Job, members: int) -> Room:
    """Buffers that are cheap to clear, yet take a usual solve in one chunk."""
    plan, size = job.plan, job.description.row.size
    rows = max(8, min(1024, 2**15 // size, 2**20 // (members * size)))
    if plan.t_eval is not None:
        rows = max(8, min(plan.t_eval.size + 1, 2**22 // (members * size)))
    if not plan.adaptive and not job.system.signature.events:
        rows = min(rows, job.stop_count + 1)
    return Room(rows, crossings=256 if members == 1 else 32)


def _on_devices(function: Any, axes: Any, layout: Layout) -> Any:
    """Each device loops on its own; a sharded `jit` would put an all-reduce in every loop."""
    mesh = Mesh(np.array(layout.devices), ("members",), axis_types=(AxisType.Auto,))
    split, whole = PartitionSpec("members"), PartitionSpec()
    specs = jax.tree.map(lambda x: whole if x is None else split, axes, is_leaf=lambda x: x is None)
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)


def _in_use(buffers: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    owners, slots = np.nonzero(np.arange(buffers.shape[1]) < counts[:, None])
    return owners, buffers[owners, slots]


def _is_float(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating)


def _like(state: State, blank: State) -> State:
    return jax.tree.map(lambda x, like: x.astype(like.dtype), state, blank)


def _pack(state: State) -> Carry:
    """Two vectors cross the boundary of a compiled call much faster than forty scalars."""
    leaves = jax.tree.leaves(state)
    floats = [x.ravel().astype(real_dtype()) for x in leaves if _is_float(x)]
    integers = [x.ravel().astype(jnp.int32) for x in leaves if not _is_float(x)]
    return jnp.concatenate(floats), jnp.concatenate([jnp.full(1, RESUME, jnp.int32), *integers])


def _unpack(carry: Carry, blank: State) -> State:
    rest = {True: carry[0], False: carry[1][1:]}

    def take(like: Any) -> Array:
        own, rest[_is_float(like)] = jnp.split(rest[_is_float(like)], [like.size])
        return own.reshape(like.shape).astype(like.dtype)

    return jax.tree.map(take, blank)
