"""The record of a taped march, as a function of its chain that JAX can differentiate."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.roots import moving_root
from jaxforms._base.trees import differentiable_if, select
from jaxforms._base.types import Flag, Scalar, Vector
from jaxforms._derivatives.arrival import arrival_correction, variation
from jaxforms._derivatives.chain import Chain, decisions_of, held_job
from jaxforms._march.job import Job
from jaxforms._march.loops import record_of
from jaxforms._record.dense import form_at
from jaxforms._record.record import Outcome, Record


class Taped(NamedTuple):
    """What a taped march returns. Only the chain gets a tangent; the rest follows from it here."""

    outcome: Float[Array, "packed"]
    chain: Chain
    crossings: Float[Array, "crossings packed"] | None


def record_of_taped(job: Job, taped: Taped) -> Record:
    outcome, chain = job.description.outcome.unpack(taped.outcome), taped.chain
    last = job.tape.unpack(chain.tape[jnp.maximum(outcome.rows.astype(int) - 1, 0)])
    outcome = outcome._replace(
        t0=job.system.t0,
        t1=job.system.t1,
        end=jnp.where(outcome.rows > 0, last.end, 0),
        u_end=last.u_next,
    )
    crossings = taped.crossings
    if crossings is not None:
        is_used = jnp.arange(len(crossings)) < outcome.crossings
        crossings = jax.vmap(lambda *own: _as_root(job, outcome, chain, *own))(crossings, is_used)
    return record_of(job, outcome, chain.rows, crossings)


def _as_root(
    job: Job, outcome: Outcome, chain: Chain, entry: Float[Array, "packed"], is_used: Flag
) -> Float[Array, "packed"]:
    """A logged crossing as the root of g(t, u(t)) on its subdomain, so that it moves with both."""
    description, direction = job.description, outcome.direction
    crossing = description.crossing.unpack(lax.stop_gradient(entry))
    link, event = chain.link(crossing.row.astype(int)), crossing.event.astype(int)
    decisions = decisions_of(job, link)
    is_root = is_used & ~decisions.instant
    system, t0, row = differentiable_if(
        is_root, (held_job(job, decisions).system, outcome.t0, link.rows)
    )

    def state(elapsed: Scalar) -> Vector:
        u, du = (
            form_at(description, slope, row[None], t0, direction, elapsed[None])[0]
            for slope in (False, True)
        )
        t = t0 + direction * elapsed
        correction = arrival_correction(system, event, decisions.stiffness, t, direction, u, du)
        return u + correction * direction * variation(elapsed)

    def g(elapsed: Scalar) -> Scalar:
        return system.events(t0 + direction * elapsed, state(elapsed))[event]

    with_slope = lambda elapsed: jax.jvp(g, (elapsed,), (jnp.ones_like(elapsed),))
    elapsed = moving_root(with_slope, crossing.elapsed, is_root)
    # A crossing that a jump made moves with that jump.
    first = description.row.unpack(differentiable_if(is_used, link.rows))
    elapsed, u = select(decisions.instant, (first.start, first.u0), (elapsed, state(elapsed)))
    return description.crossing.pack(crossing._replace(elapsed=elapsed, u=u))
