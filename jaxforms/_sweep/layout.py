"""How many members make a block."""

import math
from typing import Any, NamedTuple

import jax

from jaxforms._base import capacity
from jaxforms._solve.chunks import Layout
from jaxforms._sweep.groups import Group


class Blocks(NamedTuple):
    layout: Layout  # as it is compiled
    members: int  # the real ones in each block; the rest is padding


def plan_blocks(group: Group, devices: tuple[Any, ...], threads: int) -> Blocks:
    """Blocks of one size, and so many that each of the `threads` gets an equal share."""
    job, count = group.job, math.ceil(len(group.members) / jax.process_count())
    leaves = group.leaves(group.members[:1])
    varies = [x.ndim > like.ndim for x, like in zip(leaves, jax.tree.leaves(job), strict=True)]
    own_bytes = sum(x.nbytes for x, flag in zip(leaves, varies, strict=True) if flag)
    most = capacity.most_block_members(
        member_bytes=own_bytes + capacity.member_bytes(job.demand, job.system.size, job.in_turn),
        on_cpu=devices[0].platform == "cpu",
        trial_work=job.plan.method.traits.trial_work,
    )
    blocks = threads * math.ceil(count / (threads * most * len(devices)))
    on_device = math.ceil(count / (blocks * len(devices)))
    # Members that run in turn skip their padding, so it costs them nothing.
    compiled = capacity.padded_block(on_device, most) if job.in_turn else on_device
    axes = tuple(0 if flag else None for flag in varies)
    layout = Layout(axes=axes, members=compiled * len(devices), devices=devices)
    return Blocks(layout=layout, members=on_device * len(devices))
