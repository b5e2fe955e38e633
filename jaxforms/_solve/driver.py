"""Marching a job in the way that its caller allows: eagerly, or under a JAX transformation."""

from typing import Any

from jaxforms._base.capacity import Limits
from jaxforms._base.progress import progress_bar
from jaxforms._march.job import make_job
from jaxforms._march.plan import Plan
from jaxforms._problem.system import System
from jaxforms._program.tracers import derivative_order, is_tracing
from jaxforms._record.record import Description, Record
from jaxforms._solve.eager import march_eagerly
from jaxforms._solve.traced import march_traced


def run(
    system: System, plan: Plan, limits: Limits, progress: bool | None
) -> tuple[Description, Record]:
    is_traced = is_tracing()
    if system.switches.leaves_kinks and is_traced and derivative_order(system) > 1:
        system = system.holding_all_kinks()
    job = make_job(system, plan, limits, is_traced)
    if is_traced:
        return job.description, march_traced(job, limits)
    bar = _LateBar(progress)
    try:
        return job.description, march_eagerly(job, bar.report)
    finally:
        bar.close()


class _LateBar:
    """Making a bar costs more than a small solve, so it waits for a chunk to fall short."""

    def __init__(self, progress: bool | None) -> None:
        self.progress = progress
        self.bar: Any = progress_bar(1, "solving", True) if progress else None

    def report(self, done: float) -> None:
        if self.bar is None:
            self.bar = progress_bar(1, "solving", self.progress)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
