"""The derivative rule of a march.

JAX never differentiates the loop itself. The rule marches again, keeping every row and a tape,
finds the tangent of that chain from its equations, and pushes it through to the record. The taped
march has the same rule in its turn, which is where second and higher derivatives come from.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from jaxforms._base import capacity
from jaxforms._base.capacity import Capacity, Limits
from jaxforms._base.precision import real_dtype
from jaxforms._base.trees import Leaves, leaves_at, with_leaves, zeros_like
from jaxforms._derivatives.chain import Chain, Inputs
from jaxforms._derivatives.directions import Directed, with_direction
from jaxforms._derivatives.results import Taped, record_of_taped
from jaxforms._derivatives.sensitivities import chain_tangent
from jaxforms._march.job import Job
from jaxforms._march.loops import march_at_once, whole_buffers
from jaxforms._program.opaque import opaque
from jaxforms._record.record import Record
from jaxforms._trainers.base import Equations


def record_jvp(limits: Limits, inputs: Inputs, tangents: Leaves) -> tuple[Record, Record]:
    """The record and its tangent, for `tangents` of some leaves of the `inputs`."""
    job = inputs.job
    equations = job.plan.method.equations()
    if equations is None:
        raise TypeError(
            f"a solution trained by {job.plan.trainer} cannot be differentiated, since its "
            "training does not converge to a root: use the default trainer, Newton()"
        )
    sizes = capacity.for_trace(job.demand, limits, taped=True)
    taped, d_taped = _taped_jvp(sizes, equations, Directed(inputs), tangents)

    def finish(varied: Leaves, taped: Taped) -> Record:
        return record_of_taped(with_leaves(inputs, varied).job, taped)

    record, d_record = jax.jvp(finish, (leaves_at(inputs, tangents), taped), (tangents, d_taped))
    return record, _nan_if_never_started(job, taped, d_record, tangents)


def _taped_jvp(
    sizes: Capacity, equations: Equations, old: Directed, tangents: Leaves
) -> tuple[Taped, Taped]:
    """March with one more direction, and solve for the tangent of the chain."""
    inputs, job = old.inputs, old.inputs.job
    if old.directions and job.system.switches.leaves_kinks:
        raise TypeError(
            "a second derivative must stop at every kink of the equation's large arrays, such as "
            "those of relu, but a jit or a loop around solve hid it until too late: take both "
            "derivatives inside, as in jax.jit(jax.hessian(f)) and not jax.hessian(jax.jit(f))"
        )
    # The directions only choose subdomains, which are fixed, so their tangents are dropped.
    input_leaves = len(jax.tree.leaves(inputs))
    tangents = {i: tangent for i, tangent in tangents.items() if i < input_leaves}
    taped = opaque(
        function=partial(_march_taped, sizes),
        jvp=partial(_taped_jvp, sizes, equations),
        given=with_direction(old, tangents),
        result=_taped_shapes(job, sizes),
        in_turn=job.in_turn,
    )
    count = job.description.outcome.unpack(taped.outcome).rows
    page = sizes.page or len(taped.chain.rows)
    d_chain = chain_tangent(inputs, equations, taped.chain, count, tangents, page)
    return taped, zeros_like(taped)._replace(chain=d_chain)


def _march_taped(sizes: Capacity, directed: Directed) -> Taped:
    job = directed.job
    outcome, buffers = march_at_once(job, directed.inputs.stops, sizes)
    return Taped(
        outcome=job.description.outcome.pack(outcome),
        chain=Chain(rows=buffers.rows, tape=buffers.tape),
        crossings=buffers.log_entries,
    )


def _taped_shapes(job: Job, sizes: Capacity) -> Taped:
    buffers = jax.eval_shape(lambda: whole_buffers(job, sizes))
    return Taped(
        outcome=jax.ShapeDtypeStruct((job.description.outcome.size,), real_dtype()),
        chain=Chain(rows=buffers.rows, tape=buffers.tape),
        crossings=buffers.log_entries,
    )


def _nan_if_never_started(job: Job, taped: Taped, d_record: Record, tangents: Leaves) -> Record:
    """With no subdomain at all, nothing would carry the NaN of the failure into a gradient."""
    has_rows = job.description.outcome.unpack(lax.stop_gradient(taped.outcome)).rows > 0
    nan = jnp.where(has_rows, 0, jnp.nan) * sum(t.real.sum() for t in tangents.values())
    u_eval = None if d_record.u_eval is None else d_record.u_eval + nan
    return d_record._replace(outcome=d_record.outcome + nan, u_eval=u_eval)
