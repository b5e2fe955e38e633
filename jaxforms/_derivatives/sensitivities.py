"""The tangent of a marched chain, by the implicit function theorem.

Let p be the inputs that have tangents, z the unknowns of all subdomains, and R(p, z) = 0 the
equations of `replay`. The tangent dz solves the linear system

    [ I    0  ] [dp]   [dp]
    [ R_p  R_z] [dz] = [ 0].

R_z is block triangular, since a subdomain depends only on the edge before it, and a stage only on
the stages before it. So a forward loop solves the system and a backward loop its transpose, which
is reverse mode. `lax.custom_linear_solve` ties the two together, and derives all higher orders.
The first row is there so that dp, too, is part of the vector that the backward loop adds up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxforms._base.trees import Leaves, leaves_at, select, with_leaves, zeros_like
from jaxforms._base.types import Integer, Tree
from jaxforms._derivatives.chain import (
    Chain,
    Edge,
    Inputs,
    Unknowns,
    decisions_of,
    link_of,
    unknowns_of,
)
from jaxforms._derivatives.directions import which_vary
from jaxforms._derivatives.pages import scan_links
from jaxforms._derivatives.replay import Part, Replay, Stage
from jaxforms._trainers.base import Equations


class Whole(NamedTuple):
    """A vector of the linear system: the part for the inputs, and the part for the chain."""

    p: Leaves
    z: Chain


class LinearStage(NamedTuple):
    derivative: Callable[[Leaves, Edge, Unknowns], Part]  # of the residual, along these tangents
    solve: Callable[[Part], Part]


def chain_tangent(
    inputs: Inputs, equations: Equations, chain: Chain, count: Integer, tangents: Leaves, page: int
) -> Chain:
    """The tangent of the first `count` links, for `tangents` of some leaves of the `inputs`."""
    inputs = jax.tree.map(jnp.asarray, inputs)
    has_cuts = inputs.job.system.switches.has_modes or inputs.job.system.cutting_events.any()
    stops_vary = any(jax.tree.leaves(which_vary(inputs, tangents).stops))
    system = _LinearSystem(
        inputs=inputs,
        p=leaves_at(inputs, tangents),
        equations=equations,
        edges_move=stops_vary or bool(has_cuts),
        chain=chain,
        count=lax.stop_gradient(count).astype(int),
        page=page,
    )
    right = Whole(p=tangents, z=zeros_like(chain))
    return lax.custom_linear_solve(system.times, right, system.forwards, system.backwards).z


@dataclass(frozen=True)
class _LinearSystem:
    inputs: Inputs
    p: Leaves
    equations: Equations
    edges_move: bool
    chain: Chain
    count: Integer  # of the links in use
    page: int

    def forwards(self, _: Tree, right: Whole) -> Whole:
        """Solve the system, from the first subdomain to the last."""

        def step(link: Chain, d_before: Edge, b: Chain) -> tuple[Edge, Chain]:
            return self._substitution(link)(right.p, d_before, b)

        first = self._first_edge_tangent(right.p)
        _, dz = scan_links(step, self.chain, self.count, self.page, first, right.z, reverse=False)
        return Whole(p=right.p, z=dz)

    def backwards(self, _: Tree, right: Whole) -> Whole:
        """Solve the transposed system: each step of `forwards` transposed, from the last one.

        A name `by_x` is the cotangent of x: how much the result changes by it.
        """

        def step(link: Chain, carry: tuple[Leaves, Edge], b: Chain) -> tuple[Tree, Chain]:
            by_p, by_edge = carry
            transposed = jax.linear_transpose(self._substitution(link), by_p, by_edge, b)
            added, by_before, by_right = transposed((by_edge, b))
            return (jax.tree.map(jnp.add, by_p, added), by_before), by_right

        last = right.p, zeros_like(self._first_edge(self.p))
        (by_p, by_first), by_z = scan_links(
            step, self.chain, self.count, self.page, last, right.z, reverse=True
        )
        (added,) = jax.linear_transpose(self._first_edge_tangent, by_p)(by_first)
        return Whole(p=jax.tree.map(jnp.add, by_p, added), z=by_z)

    def times(self, d: Whole) -> Whole:
        """The matrix times `d`. Only second and higher derivatives evaluate it."""
        job = self.inputs.job

        def row(i: Integer) -> Chain:
            is_used, i = i < self.count, jnp.minimum(i, jnp.maximum(self.count - 1, 0))
            earlier = unknowns_of(job, d.z.link(jnp.maximum(i - 1, 0))).edge
            d_before = select(i > 0, earlier, self._first_edge_tangent(d.p))
            dx = unknowns_of(job, d.z.link(i))
            changes: Part = {}
            for stage in self._linear_stages(self.chain.link(i)):
                changes |= stage.derivative(d.p, d_before, dx)
            link = link_of(job, Unknowns(**changes))
            return select(is_used, link, zeros_like(link))

        return Whole(p=d.p, z=jax.vmap(row)(jnp.arange(len(self.chain.rows))))

    def _substitution(self, link: Chain) -> Callable[[Leaves, Edge, Chain], tuple[Edge, Chain]]:
        """The linear map that solves one subdomain's equations, and gives its edge's tangent."""
        job, stages = self.inputs.job, self._linear_stages(link)

        def substitute(dp: Leaves, d_before: Edge, right: Chain) -> tuple[Edge, Chain]:
            b = unknowns_of(job, right)
            dx = zeros_like(b)
            for stage in stages:
                # The stage's own unknowns are still zero, so this is what all the others cause.
                caused = stage.derivative(dp, d_before, dx)
                solved = stage.solve({name: getattr(b, name) - x for name, x in caused.items()})
                dx = dx._replace(**solved)
            return dx.edge, link_of(job, dx)

        return substitute

    def _linear_stages(self, link: Chain) -> list[LinearStage]:
        job = self.inputs.job
        at, decisions = unknowns_of(job, link), decisions_of(job, link)
        replay = Replay(
            inputs=self.inputs.within(decisions),
            at=at,
            decisions=decisions,
            equations=self.equations,
            edges_move=self.edges_move,
        )
        before = self._first_edge(self.p)  # any edge will do, since the stages are linear in it

        def linearised(stage: Stage) -> LinearStage:
            def residual(p: Leaves, before: Edge, x: Unknowns) -> Part:
                return stage.residual(with_leaves(self.inputs, p).within(decisions), before, x)

            return LinearStage(jax.linearize(residual, self.p, before, at)[1], stage.solve)

        return [linearised(stage) for stage in replay.stages()]

    def _first_edge(self, p: Leaves) -> Edge:
        return Edge(elapsed=jnp.zeros(()), u=with_leaves(self.inputs, p).job.system.u0)

    def _first_edge_tangent(self, dp: Leaves) -> Edge:
        return jax.jvp(self._first_edge, (self.p,), (dp,))[1]
