"""The threads that run this host's blocks."""

import itertools
import math
import os
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxforms._base.progress import progress_bar
from jaxforms._solve.eager import Runner, block_runner
from jaxforms._sweep.block import Block
from jaxforms._sweep.checkpoint import Checkpoint
from jaxforms._sweep.groups import Group, Members
from jaxforms._sweep.layout import plan_blocks

_ACCELERATOR_THREADS = 2  # the second prepares a block while the first waits for the device
_BLOCKS_PER_THREAD = 2  # one that runs, and one that waits for its turn
_BAR_SECONDS = 0.1  # between looks at the progress


class _Task(NamedTuple):
    group: int
    members: Members
    runner: Runner


class Workers:
    """Leaving the context stops the threads after their current chunk."""

    def __init__(
        self, groups: list[Group], checkpoint: Checkpoint | None, progress: bool | None
    ) -> None:
        self.groups, self.checkpoint, self.progress = groups, checkpoint, progress
        self.devices = tuple(jax.local_devices())
        self.on_cpu = self.devices[0].platform == "cpu"
        self.threads = (
            math.ceil((os.process_cpu_count() or 1) / len(self.devices))
            if self.on_cpu
            else _ACCELERATOR_THREADS
        )
        self.pool, self.stopping = ThreadPoolExecutor(self.threads), threading.Event()
        self.x64 = jax.config.jax_enable_x64  # the caller may have set it for its own thread
        self.bar: Any = None
        self.finished = 0  # members, of all hosts; the caller counts them
        self.in_flight: dict[int, float] = {}  # members' worth of work, by thread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stopping.set()
        self.pool.shutdown(cancel_futures=True)
        if self.bar is not None:
            self.bar.close()

    def run(self, missing: list[Members]) -> Iterator[Block]:
        """This host's share of the `missing` members of each group, in blocks as they finish."""
        pending: set[Future[Block]] = set()
        tasks = self._tasks(missing)
        while True:
            room = _BLOCKS_PER_THREAD * self.threads - len(pending)
            pending |= {self.pool.submit(self._run, task) for task in itertools.islice(tasks, room)}
            if not pending:
                return
            self._show_progress()
            finished, pending = wait(pending, _BAR_SECONDS, FIRST_COMPLETED)
            yield from (future.result() for future in finished)

    def _tasks(self, missing: list[Members]) -> Iterator[_Task]:
        """Each is compiled here, in the caller's thread, so that two threads never do it twice."""
        threads = math.ceil(self.threads / len(self.groups)) if self.on_cpu else 1
        for k, (group, members) in enumerate(zip(self.groups, missing, strict=True)):
            layout, size = plan_blocks(group, self.devices, threads)
            own = members[jax.process_index() :: jax.process_count()]
            for first in range(0, len(own), size):
                runner = block_runner(group.job, layout)
                yield _Task(group=k, members=own[first : first + size], runner=runner)

    def _run(self, task: _Task) -> Block:
        members, runner = task.members, task.runner
        padded = np.pad(members, (0, runner.members - len(members)), mode="edge")
        with jax.enable_x64(self.x64):
            record = runner.run(self.groups[task.group].leaves(padded), len(members), self._report)
        self.in_flight[threading.get_ident()] = 0
        block = Block(group=task.group, members=members, record=record)
        if self.checkpoint:
            self.checkpoint.store(block)
        return block

    def _report(self, done: float) -> None:
        if self.stopping.is_set():
            raise CancelledError
        self.in_flight[threading.get_ident()] = done

    def _show_progress(self) -> None:
        if self.bar is None:  # only now, since one compilation does not make a sweep long
            total = sum(len(group.members) for group in self.groups)
            self.bar = progress_bar(total, "sweeping", self.progress)
        self.bar.update(self.finished + sum(self.in_flight.copy().values()) - self.bar.n)
