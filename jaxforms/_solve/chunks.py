"""One compiled chunk of the eager march, for one solve or for a block of members."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, PartitionSpec

from jaxforms._base import capacity
from jaxforms._base.precision import real_dtype
from jaxforms._base.status import Status
from jaxforms._base.trees import select
from jaxforms._base.types import Scalar, Tree
from jaxforms._march.buffers import empty_buffers
from jaxforms._march.job import Job
from jaxforms._march.loops import march, outcome_of, record_of
from jaxforms._march.state import State, initial_state
from jaxforms._march.stops import find_stops
from jaxforms._program.kernels import as_one_kernel
from jaxforms._program.members import over_members
from jaxforms._program.settings import own_settings
from jaxforms._record.record import Record
from jaxforms._solve.carry import RESUME, SKIP, Carry, pack, unpack


class Layout(NamedTuple):
    """How a block of members is run."""

    axes: tuple[int | None, ...]  # for each leaf of the job: 0 if it differs by member
    members: int  # on all devices together
    devices: tuple[Any, ...]


class Chunk(NamedTuple):
    """`run(leaves of the job, carry, fuel)` marches on until the fuel or a buffer runs out.

    It returns the next carry and a record of this chunk alone. The fuel that it has spent is
    appended to the record's outcome, which saves returning another array.
    """

    run: Callable[[list[Array], Carry, Scalar], tuple[Carry, Record]]
    first_carry: Carry
    shardings: list[Any]  # on which `run` takes each leaf; None for one that it does not read

    def placed(self, leaves: list[Array]) -> list[Array]:
        """JAX moves other arrays by itself, but not those that a user has put on a device."""
        return [
            jax.device_put(x, sharding) if isinstance(x, jax.Array) and x.committed else x
            for x, sharding in zip(leaves, self.shardings, strict=True)
        ]


@own_settings()
def compile_chunk(job: Job, layout: Layout | None) -> Chunk:
    """`job` has the shapes of one member's arrays as its leaves."""
    leaves, tree = jax.tree.flatten(job)
    like = jax.eval_shape(initial_state, job)
    sizes = capacity.for_chunk(job.demand, layout.members // len(layout.devices) if layout else 1)

    def chunk(leaves: list[Array], carry: Carry, fuel: Scalar) -> tuple[Carry, Record]:
        job = tree.unflatten(leaves)
        buffers = empty_buffers(job, sizes, sizes.rows, fuel)
        state, buffers = march(job, find_stops(job), sizes, _state_of(job, carry, like), buffers)
        record = record_of(job, outcome_of(job, state, buffers), buffers.rows, buffers.log_entries)
        return pack(state), record._replace(outcome=jnp.append(record.outcome, fuel - buffers.fuel))

    lead = (layout.members,) if layout else ()
    first = jax.tree.map(lambda x: np.zeros(lead + x.shape, x.dtype), jax.eval_shape(pack, like))
    function: Callable[..., Tree] = partial(as_one_kernel, chunk)
    if layout:
        axes = list(layout.axes), Carry(0, 0), None
        function = _on_devices(over_members(chunk, axes, job.in_turn), axes, layout.devices)
        leaves = [
            x if axis is None else jax.ShapeDtypeStruct(lead + x.shape, x.dtype)
            for x, axis in zip(leaves, layout.axes, strict=True)
        ]
    compiled = jax.jit(function).lower(leaves, first, np.zeros((), real_dtype())).compile()
    return Chunk(run=compiled, first_carry=first, shardings=compiled.input_shardings[0][0])


def _state_of(job: Job, carry: Carry, like: State) -> State:
    state = select(carry.action == RESUME, unpack(carry, like), initial_state(job))
    state = state._replace(status=jnp.where(carry.action == SKIP, Status.SUCCESS, state.status))
    return jax.tree.map(lambda x, shape: x.astype(shape.dtype), state, like)


def _on_devices(
    function: Callable[..., Tree], axes: Tree, devices: tuple[Any, ...]
) -> Callable[..., Tree]:
    """Each device loops on its own; a sharded `jit` would put an all-reduce in every loop."""
    mesh = Mesh(np.array(devices), ("members",), axis_types=(AxisType.Auto,))
    split, whole = PartitionSpec("members"), PartitionSpec()
    specs = jax.tree.map(lambda x: whole if x is None else split, axes, is_leaf=lambda x: x is None)
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
