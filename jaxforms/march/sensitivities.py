"""Derivatives of a marched chain, from the equations that it satisfies.

With R(z, p) = 0 for the numbers z of all subdomains, the tangent solves one linear system,
(dp, R_p dp + R_z dz) = (dp, 0). It is block triangular: a forward loop solves it, a backward
loop its transpose, and both visit only the subdomains in use. `lax.custom_linear_solve`
derives reverse mode and all higher orders from that.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxforms._base.trees import select
from jaxforms._base.types import Tree
from jaxforms._program.members import largest
from jaxforms._program.opaque import Tangents
from jaxforms.march.replay import Before, Given, Unknowns, stages
from jaxforms.march.state import Tape, tape_packing
from jaxforms.record import Row


class Chain(NamedTuple):
    rows: Array
    tape: Array


def chain_tangent(given: Given, chain: Chain, count: Array, tangents: Tangents, page: int) -> Chain:
    """The tangent of the first `count` subdomains, for tangents of the leaves of `given`.

    The loops work on `page` rows at a time.
    """
    given = jax.tree.map(jnp.asarray, given)
    leaves, tree = jax.tree.flatten(given)
    parameters = {i: leaves[i] for i in tangents}
    row_packing, tape_layout = given[0].description.row, tape_packing(given[0])
    count = lax.stop_gradient(count).astype(int)

    def with_parameters(parameters: Tangents) -> Given:
        return tree.unflatten([parameters.get(i, leaf) for i, leaf in enumerate(leaves)])

    def unknowns(link: Chain) -> Unknowns:
        row, tape = row_packing.unpack(link.rows), tape_layout.unpack(link.tape)
        values = row._asdict() | tape._asdict()
        return {
            name: values[name] for name in ("start", "length", "u0", "du0", "data", "end", "u_next")
        }

    def as_link(x: Unknowns) -> Chain:
        row, tape = row_packing.zeros()._asdict(), tape_layout.zeros()._asdict()
        return Chain(
            row_packing.pack(Row(**{name: x.get(name, zero) for name, zero in row.items()})),
            tape_layout.pack(Tape(**{name: x.get(name, zero) for name, zero in tape.items()})),
        )

    def link_at(chain: Chain, i: Array) -> Chain:
        return jax.tree.map(
            lambda buffer: lax.dynamic_index_in_dim(buffer, i, keepdims=False), chain
        )

    def origin(parameters: Tangents) -> Before:
        return jnp.zeros(()), jnp.asarray(with_parameters(parameters)[0].system.u0)

    def origin_tangent(dp: Tangents) -> Before:
        return jax.jvp(origin, (parameters,), (dp,))[1]

    def before_row(chain: Chain, first: Before, i: Array) -> Before:
        x = unknowns(link_at(chain, jnp.maximum(i - 1, 0)))
        return select(i > 0, (x["end"], x["u_next"]), first)

    def linearised(
        link: Chain,
    ) -> list[tuple[Callable[..., Unknowns], Callable[[Unknowns], Unknowns]]]:
        x, before = unknowns(link), origin(parameters)  # any will do: the stages are linear in it
        found = stages(given, x, lax.stop_gradient(tape_layout.unpack(link.tape)))

        def derivative(residual: Callable[..., Unknowns]) -> Callable[..., Unknowns]:
            return jax.linearize(
                lambda p, *rest: residual(with_parameters(p), *rest), parameters, before, x
            )[1]

        return [(derivative(stage.residual), stage.solve) for stage in found]

    def substitution(link: Chain) -> Callable[[Tangents, Before, Chain], tuple[Before, Chain]]:
        """One row of the forward substitution, a linear map."""
        parts = linearised(link)

        def substitute(dp: Tangents, d_before: Before, right: Chain) -> tuple[Before, Chain]:
            b = unknowns(right)
            dx = jax.tree.map(jnp.zeros_like, b)
            for derivative, solve in parts:
                known = derivative(dp, d_before, dx)
                dx |= solve({name: b[name] - value for name, value in known.items()})
            return (dx["end"], dx["u_next"]), as_link(dx)

        return substitute

    def sweep(
        step: Callable[..., Tree], carry: Tree, right: Chain, reverse: bool
    ) -> tuple[Tree, Chain]:
        """`carry, result[i] = step(chain[i], carry, right[i])` for the rows in use."""
        rows = largest(count)
        pages = -(-rows // page)

        def on_page(k: Array, state: tuple[Tree, Chain]) -> tuple[Tree, Chain]:
            first = page * (pages - 1 - k if reverse else k)
            own, given = jax.tree.map(
                lambda x: lax.dynamic_slice_in_dim(x, first, page), (chain, right)
            )
            used = jnp.minimum(page, rows - first)

            def on_row(j: Array, state: tuple[Tree, Chain]) -> tuple[Tree, Chain]:
                i = used - 1 - j if reverse else j
                new = step(link_at(own, i), state[0], link_at(given, i))
                carry, link = select(first + i < count, new, (state[0], _zeros(new[1])))
                return carry, jax.tree.map(
                    lambda x, y: lax.dynamic_update_index_in_dim(x, y, i, 0), state[1], link
                )

            carry, done = lax.fori_loop(0, used, on_row, (state[0], _zeros(given)))
            return carry, jax.tree.map(
                lambda x, y: lax.dynamic_update_slice_in_dim(x, y, first, 0), state[1], done
            )

        return lax.fori_loop(0, pages, on_page, (carry, _zeros(right)))

    def matvec(d: tuple[Tangents, Chain]) -> tuple[Tangents, Chain]:
        dp, dz = d

        def row(i: Array) -> Chain:
            used, i = i < count, jnp.minimum(i, jnp.maximum(count - 1, 0))
            at = dp, before_row(dz, origin_tangent(dp), i), unknowns(link_at(dz, i))
            link = as_link(
                {
                    k: v
                    for derivative, _ in linearised(link_at(chain, i))
                    for k, v in derivative(*at).items()
                }
            )
            return select(used, link, jax.tree.map(jnp.zeros_like, link))

        return _tied((dp, jax.vmap(row)(jnp.arange(len(chain.rows)))), d, chain.rows[0, 0])

    def forwards(_: Tree, b: tuple[Tangents, Chain]) -> tuple[Tangents, Chain]:
        dp, right = b

        def step(link: Chain, d_before: Before, right: Chain) -> tuple[Before, Chain]:
            return substitution(link)(dp, d_before, right)

        return dp, sweep(step, origin_tangent(dp), right, reverse=False)[1]

    def backwards(_: Tree, b: tuple[Tangents, Chain]) -> tuple[Tangents, Chain]:
        by_p, by_z = b

        def step(link: Chain, carry: tuple[Tangents, Before], by_link: Chain) -> tuple[Tree, Chain]:
            transposed = jax.linear_transpose(substitution(link), *carry, by_link)
            added, by_before, by_right = transposed((carry[1], by_link))
            return (jax.tree.map(jnp.add, carry[0], added), by_before), by_right

        start = by_p, _zeros(origin(parameters))
        (by_p, by_origin), by_right = sweep(step, start, by_z, reverse=True)
        (from_origin,) = jax.linear_transpose(origin_tangent, by_p)(by_origin)
        return jax.tree.map(jnp.add, by_p, from_origin), by_right

    right = _tied((tangents, _zeros(chain)), tangents, chain.rows[0, 0])
    return lax.custom_linear_solve(matvec, right, forwards, backwards)[1]


def _zeros(like: Tree) -> Tree:
    return jax.tree.map(jnp.zeros_like, like)


def _tied(results: Tree, sources: Tree, factor: Array) -> Tree:
    """`results`, in which every leaf now counts as depending on `factor` times all `sources`.

    jax 0.10 transposes a linear solve only if no leaf of its right side is a known zero, at any
    order of derivative. The sums are empty, so unlike one ravelled vector this copies nothing.
    """
    nothing = sum((factor * x.real.ravel()[:0]).sum() for x in jax.tree.leaves(sources))
    return jax.tree.map(lambda x: x + jnp.asarray(nothing, x.dtype), results)
