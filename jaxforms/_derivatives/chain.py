"""The chain of subdomains that a taped march leaves, and the unknowns of one of its links."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxforms._base.trees import differentiable_if
from jaxforms._base.types import Integer, Scalar, Vector
from jaxforms._march.job import Job
from jaxforms._march.phases.guards import NO_GUARD, as_root
from jaxforms._march.stops import Stops
from jaxforms._march.tape import Decisions
from jaxforms.forms._ansatz import Data


class Inputs(NamedTuple):
    """All that a march depends on, and so all in which it can be differentiated."""

    job: Job
    stops: Stops

    def within(self, decisions: Decisions) -> Inputs:
        """In the modes of one subdomain, and in its phase, whose end moves with them."""
        job, held = held_job(self.job, decisions), decisions.held
        if held is None:
            return self._replace(job=job)
        guard = jnp.where(held.switch.is_next, held.guard, NO_GUARD)
        system, stops = differentiable_if(guard != NO_GUARD, (job.system, self.stops))
        switch = held.switch._replace(elapsed=as_root(system, stops, guard, held.switch.elapsed))
        return Inputs(job=job, stops=self.stops._replace(switch=switch))


class Chain(NamedTuple):
    """The packed `Row` and `Tape` of every subdomain. Those of one subdomain are a *link*."""

    rows: Float[Array, "*subdomains packed"]
    tape: Float[Array, "*subdomains packed"]

    def link(self, i: Integer) -> Chain:
        return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, i, keepdims=False), self)


class Edge(NamedTuple):
    """What one subdomain hands to the next."""

    elapsed: Scalar
    u: Vector


class Unknowns(NamedTuple):
    """The numbers in a link that move with the inputs."""

    start: Scalar
    length: Scalar
    u0: Vector
    du0: Vector
    data: Data
    end: Scalar
    u_next: Vector

    @property
    def edge(self) -> Edge:
        return Edge(elapsed=self.end, u=self.u_next)


def unknowns_of(job: Job, link: Chain) -> Unknowns:
    row, tape = job.description.row.unpack(link.rows), job.tape.unpack(link.tape)
    return Unknowns(
        start=row.start,
        length=row.length,
        u0=row.u0,
        du0=tape.du0,
        data=row.data,
        end=tape.end,
        u_next=tape.u_next,
    )


def link_of(job: Job, x: Unknowns) -> Chain:
    """The link with these unknowns, and zeros for the rest."""
    row = job.description.row.zeros()._replace(start=x.start, length=x.length, u0=x.u0, data=x.data)
    tape = job.tape.zeros()._replace(end=x.end, u_next=x.u_next, du0=x.du0)
    return Chain(rows=job.description.row.pack(row), tape=job.tape.pack(tape))


def held_job(job: Job, decisions: Decisions) -> Job:
    return job.holding(modes=decisions.held and decisions.held.modes, sides=decisions.sides)


def decisions_of(job: Job, link: Chain) -> Decisions:
    return job.tape.unpack(lax.stop_gradient(link.tape)).decisions
