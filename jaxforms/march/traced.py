"""The march under a caller's `jit`, `vmap` or `grad`: one loop, with derivative rules."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.precision import real_dtype
from jaxforms._base.types import Tree
from jaxforms._program.opaque import Tangents, opaque
from jaxforms.curve import form_at
from jaxforms.march.job import Job, Room, find_stops
from jaxforms.march.loops import march_at_once, record_of
from jaxforms.march.probe import with_probe
from jaxforms.march.replay import Given, arrival
from jaxforms.march.sensitivities import Chain, chain_tangent
from jaxforms.march.state import page_size, tape_packing, whole_book
from jaxforms.record import Crossing, Record
from jaxforms.subdomain import Clock
from jaxforms.system import live


class Taped(NamedTuple):
    head: Array
    chain: Chain
    log: Array | None


@partial(jax.jit, static_argnums=1)
def march_traced(job: Job, room: Room) -> Record:
    """The record of `job`. `room` is what it takes to keep every row."""
    plan = job.plan
    own = room if plan.t_eval is None else room._replace(rows=min(plan.t_eval.size + 1, room.rows))

    def run(given: Given) -> Record:
        head, book = march_at_once(*given, own)
        return record_of(given[0], head, book.rows, book.log)

    def jvp(given: Given, tangents: Tangents) -> tuple[Record, Record]:
        if not plan.method.exact:
            raise TypeError(
                f"a solution trained by {plan.trainer} cannot be differentiated, since its "
                "training does not converge to a root: use the default trainer, Newton()"
            )
        taped, tangent = _taped_jvp(room._replace(taped=True), given, tangents)
        leaves, tree = jax.tree.flatten(given)

        def finish(varied: Tangents, taped: Taped) -> Record:
            return _finish(
                tree.unflatten([varied.get(i, x) for i, x in enumerate(leaves)])[0], taped
            )

        record, slope = jax.jvp(
            finish, ({i: leaves[i] for i in tangents}, taped), (tangents, tangent)
        )
        # With no subdomain at all, the gradient would be a structural zero.
        is_empty = job.description.head.unpack(lax.stop_gradient(taped.head)).rows == 0
        poison = jnp.where(is_empty, jnp.nan, 0) * sum(t.real.sum() for t in tangents.values())
        u_eval = None if slope.u_eval is None else slope.u_eval + poison
        return record, slope._replace(head=slope.head + poison, u_eval=u_eval)

    book, n = jax.eval_shape(lambda: whole_book(job, own)), job.system.size
    u_eval = None if plan.t_eval is None else _shaped(plan.t_eval.size, n)
    shapes = Record(
        _shaped(job.description.head.size), book.rows if u_eval is None else None, book.log, u_eval
    )
    return opaque(run, jvp, (job, find_stops(job)), shapes, job.in_turn)


def _shaped(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, real_dtype())


def _taped_jvp(room: Room, given: Given, tangents: Tangents) -> tuple[Taped, Taped]:
    """March again with one more probe, which each further derivative does in its turn."""

    def run(given: Given) -> Taped:
        head, book = march_at_once(*given, room)
        return Taped(given[0].description.head.pack(head), Chain(book.rows, book.tape), book.log)

    job, stops = given
    book = jax.eval_shape(lambda: whole_book(job, room))
    shapes = Taped(_shaped(job.description.head.size), Chain(book.rows, book.tape), book.log)
    probed = with_probe(given, tangents), stops
    taped = opaque(run, partial(_taped_jvp, room), probed, shapes, job.in_turn)

    # The probes are the last leaves of the system; without them the later ones move up.
    plain = replace(job, system=replace(job.system, probes=())), stops
    own, all_ = len(jax.tree.leaves(plain[0].system)), len(jax.tree.leaves(job.system))
    tangents = {
        i if i < own else i - (all_ - own): t for i, t in tangents.items() if not own <= i < all_
    }
    count = job.description.head.unpack(taped.head).rows
    zeros = jax.tree.map(jnp.zeros_like, taped)
    return taped, zeros._replace(
        chain=chain_tangent(
            plain, taped.chain, count, tangents, page_size(job, room) or len(taped.chain.rows)
        )
    )


def _finish(job: Job, taped: Taped) -> Record:
    """The record, as a differentiable function of the chain."""
    description = job.description
    head = description.head.unpack(taped.head)
    last = tape_packing(job).unpack(taped.chain.tape[jnp.maximum(head.rows.astype(int) - 1, 0)])
    head = head._replace(t0=job.system.t0, t1=job.system.t1, end=last.end, u_end=last.u_next)
    head = head._replace(end=jnp.where(head.rows > 0, head.end, 0))
    log = None if taped.log is None else _moving_crossings(job, head, taped.chain, taped.log)
    return record_of(job, head, taped.chain.rows, log)


def _moving_crossings(job: Job, head: Tree, chain: Chain, log: Array) -> Array:
    """The crossings as roots of g(t, u(t)). Two Newton steps from a root give three derivatives."""
    description = job.description

    def follow(entry: Array, used: Array) -> Array:
        crossing = description.crossing.unpack(lax.stop_gradient(entry))
        index = crossing.row.astype(int)
        system, t0, row = live(used, (job.system, head.t0, chain.rows[index]))
        tape, clock = (
            tape_packing(job).unpack(chain.tape[index]),
            Clock(t0, head.direction, None, None),
        )

        def state(elapsed: Array) -> Array:
            u, du = (
                form_at(description, slope, row[None], t0, head.direction, elapsed[None])[0]
                for slope in (False, True)
            )
            return u + arrival(system, tape, crossing.event, clock, elapsed, u, du)

        def g(elapsed: Array) -> Array:
            return system.events(t0 + head.direction * elapsed, state(elapsed))[
                crossing.event.astype(int)
            ]

        def newton(_: Array, elapsed: Array) -> Array:
            value, slope = jax.jvp(g, (elapsed,), (jnp.ones_like(elapsed),))
            step = (value - lax.stop_gradient(value)) / jnp.where(used & (slope != 0), slope, 1)
            return elapsed - jnp.where(used, step, 0)

        elapsed = newton(1, newton(0, crossing.elapsed))
        return description.crossing.pack(
            Crossing(elapsed, crossing.event, crossing.row, state(elapsed))
        )

    return jax.vmap(follow)(log, jnp.arange(len(log)) < head.crossings)
