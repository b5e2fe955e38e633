"""The one way in which a sweep runs: in blocks, over cores, devices and hosts.

Each host takes every n-th block and spreads it over its own devices with `shard_map`. On a
CPU several blocks are in flight, one for each core.
"""

import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxforms.march.chunks import Layout, Runner, block_runner
from jaxforms.progress import progress_bar
from jaxforms.sweeps.checkpoint import Checkpoint
from jaxforms.sweeps.groups import Group
from jaxforms.sweeps.hosts import Block, exchanged
from jaxforms.sweeps.part import Collector, Part
from jaxforms.trainers.stiffness import price

BLOCK_BYTES = {"cpu": 2**26, "accelerator": 2**31}  # of working memory on each device
MOST_RESULT_BYTES = 2**33
VECTOR_MEMBERS = 32  # the block that fills a CPU's vector registers and still fits its cache


def execute(
    groups: list[Group], checkpoint: Checkpoint | None, progress: bool | None
) -> list[Part]:
    collectors = [Collector(group.job.description, group.members) for group in groups]
    total = sum(len(group.members) for group in groups)
    done, stored = 0, 0
    with _Workers(checkpoint, partial(progress_bar, total, "sweeping", progress)) as workers:

        def collect(blocks: Iterable[Block]) -> None:
            nonlocal done, stored
            for group, members, record in exchanged(blocks):
                collectors[group].add(members, record)
                done += len(members)
                stored += sum(array.nbytes for array in record if array is not None)
                _require_room(stored / done * total)
                workers.finished = done

        if checkpoint:
            collect(checkpoint.blocks())
        todo = [group.members[~own.done] for group, own in zip(groups, collectors, strict=True)]
        collect(workers.run(groups, todo))
    return [collector.finish() for collector in collectors]


def _require_room(expected: float) -> None:
    if expected > MOST_RESULT_BYTES:
        raise ValueError(
            f"the result of this sweep would take about {expected / 2**30:.0f} GB, past the limit "
            f"of {MOST_RESULT_BYTES // 2**30} GB: keep fewer values with t_eval, or split the sweep"
        )


class _Workers(ThreadPoolExecutor):
    """The threads that run blocks. Leaving the context stops them after their current chunk."""

    def __init__(self, checkpoint: Checkpoint | None, make_bar: Callable[[], Any]) -> None:
        self.devices = tuple(jax.local_devices())
        self.on_cpu = self.devices[0].platform == "cpu"
        # On an accelerator the second thread prepares a block while the first one waits.
        self.threads = -(-_cores() // len(self.devices)) if self.on_cpu else 2
        super().__init__(self.threads)
        self.checkpoint, self.make_bar, self.stopping = checkpoint, make_bar, threading.Event()
        self.bar: Any = None
        self.finished = 0
        self.in_flight: dict[int, float] = {}

    def __exit__(self, *error: Any) -> Any:
        self.stopping.set()
        self.shutdown(cancel_futures=True)
        if self.bar is not None:
            self.bar.close()

    def run(self, groups: list[Group], todo: list[np.ndarray]) -> Iterator[Block]:
        """This host's share of the blocks, as they finish."""
        pending: set[Future[Block]] = set()
        tasks = itertools.islice(
            self._tasks(groups, todo), jax.process_index(), None, jax.process_count()
        )
        while True:
            for k, members, layout in itertools.islice(tasks, 2 * self.threads - len(pending)):
                runner = block_runner(groups[k].job, layout)  # here, so that it compiles only once
                pending.add(self.submit(self._run_block, k, groups[k], members, runner))
            if not pending:
                return
            if self.bar is None:  # only now, since one compilation does not make a sweep long
                self.bar = self.make_bar()
            finished, pending = wait(pending, 0.1, FIRST_COMPLETED)
            yield from (future.result() for future in finished)
            self.bar.update(self.finished + sum(list(self.in_flight.values())) - self.bar.n)

    def _tasks(
        self, groups: list[Group], todo: list[np.ndarray]
    ) -> Iterator[tuple[int, np.ndarray, Layout]]:
        for k, (group, members) in enumerate(zip(groups, todo, strict=True)):
            layout, step = self._layout(group, len(groups))
            for first in range(0, len(members), step):
                yield k, members[first : first + step], layout

    def _layout(self, group: Group, groups: int) -> tuple[Layout, int]:
        """The compiled shape of a block, and how many members to put in one."""
        job, count = group.job, len(group.members)
        pairs = zip(group.leaves(group.members[:1]), jax.tree.leaves(job), strict=True)
        axes, own_bytes = zip(
            *((0, x.nbytes) if x.ndim > like.ndim else (None, 0) for x, like in pairs), strict=True
        )
        n, outputs = job.system.size, 0 if job.plan.t_eval is None else job.plan.t_eval.size
        floats = job.description.row.size * (32 + 2 * outputs) + (
            0 if job.in_turn else 20 * min(n, 2000) ** 2
        )
        most = BLOCK_BYTES["cpu" if self.on_cpu else "accelerator"] // (8 * floats + sum(own_bytes))
        if self.on_cpu:
            # A chunk gives every member one trial at least, and must still be short.
            quick = 2048 / price(n) if job.plan.method.exact else VECTOR_MEMBERS
            most = min(most, int(quick))
        lanes = jax.process_count() * (-(-self.threads // groups) if self.on_cpu else 1)
        most = 2 ** int(math.log2(max(most, 1)))
        blocks = lanes * -(-count // (lanes * most * len(self.devices)))
        each = -(-count // (blocks * len(self.devices)))
        # Members in turn skip their padding, so similar sweeps can share a compiled shape.
        shape = min(most, 4 ** math.ceil(math.log(max(each, 16), 4))) if job.in_turn else each
        return Layout(axes, shape * len(self.devices), self.devices), each * len(self.devices)

    def _run_block(self, k: int, group: Group, members: np.ndarray, runner: Runner) -> Block:
        def report(done: float) -> None:
            if self.stopping.is_set():
                raise CancelledError
            self.in_flight[threading.get_ident()] = done

        padded = np.pad(members, (0, runner.members - len(members)), mode="edge")
        block = Block(k, members, runner.run(group.leaves(padded), len(members), report))
        self.in_flight[threading.get_ident()] = 0
        if self.checkpoint:
            self.checkpoint.store(block)
        return block


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
