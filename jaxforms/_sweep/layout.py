"""How many members make a block, which depends on the backend."""

import math
from typing import Any

import jax

from jaxforms.march.chunks import Layout
from jaxforms.march.job import Job
from jaxforms.sweeps.groups import Group
from jaxforms.trainers.stiffness import MOST_STATES, price

CPU_BYTES, ACCELERATOR_BYTES = 2**26, 2**31  # of working memory on each device
VECTOR_MEMBERS = 32  # fill a CPU's vector registers and still fit its cache
CHUNK_TRIALS = 2048  # of a small problem, which every member of a block may take at once


def plan_blocks(group: Group, devices: tuple[Any, ...], lanes: int) -> tuple[Layout, int]:
    """The compiled shape of a block and its members, so that `lanes` threads get equal shares."""
    job, count = group.job, -(-len(group.members) // jax.process_count())
    leaves = group.leaves(group.members[:1])
    axes = tuple(
        0 if x.ndim > like.ndim else None
        for x, like in zip(leaves, jax.tree.leaves(job), strict=True)
    )
    size = _working_bytes(job) + sum(
        x.nbytes for x, axis in zip(leaves, axes, strict=True) if axis == 0
    )
    most = ACCELERATOR_BYTES / size
    if devices[0].platform == "cpu":
        quick = CHUNK_TRIALS / price(job.system.size) if job.plan.method.exact else VECTOR_MEMBERS
        most = min(CPU_BYTES / size, quick)
    most = 2 ** int(math.log2(max(most, 1)))
    blocks = lanes * math.ceil(count / (lanes * most * len(devices)))
    each = math.ceil(count / (blocks * len(devices)))
    # Members in turn skip their padding, so similar sweeps can share a compiled shape.
    shape = min(most, 4 ** math.ceil(math.log(max(each, 16), 4))) if job.in_turn else each
    return Layout(axes, shape * len(devices), devices), each * len(devices)


def _working_bytes(job: Job) -> int:
    """Roughly, for one member: its rows, and in lockstep its own matrices."""
    outputs = 0 if job.plan.t_eval is None else job.plan.t_eval.size
    matrices = 0 if job.in_turn else 20 * min(job.system.size, MOST_STATES) ** 2
    return 8 * (job.description.row.size * (32 + 2 * outputs) + matrices)
