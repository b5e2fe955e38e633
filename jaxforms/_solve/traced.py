"""The march under a caller's `jit`, `vmap` or `grad`: one loop, with rules of its own."""

from functools import partial

import jax

from jaxforms._base import capacity
from jaxforms._base.capacity import Capacity, Limits
from jaxforms._base.precision import real_dtype
from jaxforms._derivatives.chain import Inputs
from jaxforms._derivatives.rules import record_jvp
from jaxforms._march.job import Job
from jaxforms._march.loops import march_at_once, record_of, whole_buffers
from jaxforms._march.stops import find_stops
from jaxforms._program.opaque import opaque
from jaxforms._program.settings import own_settings
from jaxforms._program.sharding import with_plain_types
from jaxforms._record.record import Record


@own_settings()
def march_traced(job: Job, limits: Limits) -> Record:
    return with_plain_types(partial(_march_with_rules, limits), job)


@partial(jax.jit, static_argnums=0)
def _march_with_rules(limits: Limits, job: Job) -> Record:
    sizes = capacity.for_trace(job.demand, limits, taped=False)
    return opaque(
        function=partial(_march, sizes),
        jvp=partial(record_jvp, limits),
        given=Inputs(job=job, stops=find_stops(job)),
        result=_record_shapes(job, sizes),
        in_turn=job.in_turn,
    )


def _march(sizes: Capacity, inputs: Inputs) -> Record:
    outcome, buffers = march_at_once(inputs.job, inputs.stops, sizes)
    return record_of(inputs.job, outcome, buffers.rows, buffers.log_entries)


def _record_shapes(job: Job, sizes: Capacity) -> Record:
    """They are worked out here, since a march that is only differentiated is never traced."""
    buffers, t_eval = jax.eval_shape(lambda: whole_buffers(job, sizes)), job.plan.t_eval

    def shaped(*shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, real_dtype())

    return Record(
        outcome=shaped(job.description.outcome.size),
        rows=buffers.rows if t_eval is None else None,
        crossings=buffers.log_entries,
        u_eval=None if t_eval is None else shaped(t_eval.size, job.system.size),
    )
