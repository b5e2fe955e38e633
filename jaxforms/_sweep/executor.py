"""The one way in which a sweep runs: in blocks, over cores, devices and hosts.

Each host takes every n-th member, and spreads each block over its own devices with `shard_map`.
On a CPU several blocks are in flight, one for each core.
"""

from collections.abc import Iterable

from jaxforms._base import capacity
from jaxforms._record import codec
from jaxforms._sweep.block import Block
from jaxforms._sweep.checkpoint import Checkpoint
from jaxforms._sweep.groups import Group
from jaxforms._sweep.hosts import exchanged
from jaxforms._sweep.part import Collector, Part
from jaxforms._sweep.workers import Workers


def execute(
    groups: list[Group], checkpoint: Checkpoint | None, progress: bool | None
) -> list[Part]:
    """The results of all members, with one part for each group."""
    collectors = [Collector(group.job.description, group.members) for group in groups]
    total, stored_bytes = sum(len(group.members) for group in groups), 0

    def collect(blocks: Iterable[Block]) -> None:
        nonlocal stored_bytes
        for block in exchanged(blocks):
            collectors[block.group].add(block.members, block.record)
            workers.finished += len(block.members)
            stored_bytes += sum(x.nbytes for x in codec.as_arrays(block.record).values())
            capacity.require_sweep_fits(stored_bytes / workers.finished * total)

    with Workers(groups, checkpoint, progress) as workers:
        if checkpoint:
            collect(checkpoint.blocks())
        collect(workers.run([collector.missing() for collector in collectors]))
    return [collector.finish() for collector in collectors]
