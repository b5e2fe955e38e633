"""The front door of sweeps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxforms._base.archive import PathLike
from jaxforms._base.status import SolveError
from jaxforms._inputs.checks import refuse_unknown
from jaxforms._march.options import OPTION_NAMES, Options
from jaxforms._problem.problem import Problem, system_of
from jaxforms._problem.span import require_within
from jaxforms._program.sharding import no_mesh
from jaxforms._program.tracers import is_tracing
from jaxforms._sweep.calls import Call
from jaxforms._sweep.checkpoint import Checkpoint
from jaxforms._sweep.columns import read_columns
from jaxforms._sweep.executor import execute
from jaxforms._sweep.groups import Group, make_groups
from jaxforms._sweep.hosts import failing_together
from jaxforms._sweep.labels import label_axes
from jaxforms._sweep.part import Part
from jaxforms._sweep.result import Sweep


def sweep(
    problem: Problem,
    over: Any,
    *,
    checkpoint: PathLike | None = None,
    throw: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Sweep:
    """Solve for every combination of some values, on all cores, devices and hosts.

    Parameters
    ----------
    over
        Maps a name to a list or an array of its values; the grid is their product, in this
        order. A tuple of names varies together, and takes one tuple of values for each member.

        - Of the problem: ``u0``, ``du0``, ``t_span`` and ``args``, whole or in part, as in
          ``"args.0"``, ``"args.0.k"`` or ``"u0.1"``; ``breakpoints`` and ``jumps``.
        - Of the form: ``kind``, ``order``, ``hidden``, ``output_bias``, ``local_time``.
        - Of the trainer: ``learning_rate``, ``epochs``, ``batch``, ``incremental``.
        - Of the solve: ``rtol``, ``atol``, ``max_length``, ``subdomains``, ``points``,
          ``form``, ``trainer``, ``init``, and ``seed`` for a `Uniform` start (by default
          on [-0.5, 0.5]).
    checkpoint
        A folder for the finished blocks. The same call resumes from it.
    throw
        Raise `SolveError` for the first member that failed. By default each has its own status.
    progress, options
        As for `solve`.
    """
    refuse_unknown(options, (*OPTION_NAMES, "checkpoint"), "option")
    own = Options.of({"throw": throw or False, "progress": progress}, system_of(problem))
    if is_tracing():
        raise TypeError(
            "sweep runs from Python: inside a JAX transformation, use jax.vmap on solve"
        )
    with no_mesh(), failing_together():
        shape, columns = read_columns(over)
        groups = make_groups(Call(problem, options), shape, columns)
        t_eval = _output_times(groups)
        folder = None if checkpoint is None else Checkpoint(checkpoint, groups)
        parts = execute(groups, folder, own.progress)
    unmasked = [part for pair in zip(groups, parts, strict=True) for part in _by_order(*pair)]
    grid = Sweep(label_axes(columns), unmasked, t_eval)
    if own.throw and not grid.success.all():
        raise SolveError(grid[np.unravel_index(np.argmin(grid.success), shape)])
    return grid


def _output_times(groups: list[Group]) -> np.ndarray | None:
    """Members may differ in their spans, so `t_eval` need only lie within all of them together."""
    t_eval = groups[0].job.plan.t_eval
    if t_eval is not None:
        spans = [group.extent() for group in groups]
        require_within(t_eval, np.min(spans), np.max(spans), "t_eval")
    return t_eval


def _by_order(group: Group, part: Part) -> Iterator[Part]:
    """Members of several orders were batched at the highest. Each gets its own form back."""
    orders = group.values(part.members, "order").get("order")
    if orders is None:
        yield part
        return
    for order in np.unique(orders):
        yield part.take(np.flatnonzero(orders == order)).with_order(int(order))
