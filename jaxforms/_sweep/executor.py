"""The one way in which a sweep runs: in blocks, over cores, devices and hosts.

Each host takes every n-th member, and spreads each block over its own devices with `shard_map`.
On a CPU several blocks are in flight, one for each core.
"""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxforms._base.progress import progress_bar
from jaxforms.march.chunks import Layout, Runner, block_runner
from jaxforms.sweeps.checkpoint import Checkpoint
from jaxforms.sweeps.groups import Group
from jaxforms.sweeps.hosts import Block, exchanged
from jaxforms.sweeps.layout import plan_blocks
from jaxforms.sweeps.part import Collector, Part

MOST_RESULT_BYTES = 2**33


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
        tasks = self._tasks(groups, todo)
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
            lanes = -(-self.threads // len(groups)) if self.on_cpu else 1
            layout, step = plan_blocks(group, self.devices, lanes)
            own = members[jax.process_index() :: jax.process_count()]
            for first in range(0, len(own), step):
                yield k, own[first : first + step], layout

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
