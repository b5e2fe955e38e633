"""The front door of sweeps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxforms._base.archive import PathLike
from jaxforms._base.status import SolveError
from jaxforms._program.tracers import is_tracing
from jaxforms.inputs import as_choice, refuse_unknown
from jaxforms.plan import require_within
from jaxforms.problem import Problem
from jaxforms.solve import OPTIONS, system_of
from jaxforms.sweeps.axes import read_axes
from jaxforms.sweeps.checkpoint import Checkpoint
from jaxforms.sweeps.executor import execute
from jaxforms.sweeps.groups import Group, make_groups
from jaxforms.sweeps.labels import label_axes
from jaxforms.sweeps.part import Part
from jaxforms.sweeps.result import Sweep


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
    system_of(problem)
    refuse_unknown(options, (*OPTIONS, "checkpoint"), "option")
    progress = as_choice(progress, "progress", (None, False, True))
    if is_tracing():
        raise TypeError(
            "sweep runs from Python: inside a JAX transformation, use jax.vmap on solve"
        )
    options.pop("max_events", None)  # which only concerns traced solves
    shape, columns = read_axes(over)
    groups = make_groups(problem, shape, columns, options)
    t_eval = groups[0].job.plan.t_eval
    if t_eval is not None:
        spans = [group.extent() for group in groups]
        require_within(t_eval, np.min(spans), np.max(spans), "t_eval")
    parts = execute(
        groups, None if checkpoint is None else Checkpoint(checkpoint, groups), progress
    )
    unmasked = [own for pair in zip(groups, parts, strict=True) for own in _by_order(*pair)]
    grid = Sweep(label_axes(columns), unmasked, t_eval)
    if throw and not grid.success.all():
        raise SolveError(grid[np.unravel_index(np.argmin(grid.success), shape)])
    return grid


def _by_order(group: Group, part: Part) -> Iterator[Part]:
    orders = group.values(part.members, "order").get("order")
    if orders is None:
        yield part
        return
    for order in np.unique(orders):
        yield part.take(np.flatnonzero(orders == order)).with_order(int(order))
