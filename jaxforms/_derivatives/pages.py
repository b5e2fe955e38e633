"""A scan over the links of a chain that are in use, one page of them at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxforms._base.trees import select, zeros_like
from jaxforms._base.types import Integer, Tree
from jaxforms._derivatives.chain import Chain
from jaxforms._program.members import largest

Step = Callable[[Chain, Tree, Chain], tuple[Tree, Chain]]


def scan_links(
    step: Step, chain: Chain, count: Integer, page: int, carry: Tree, right: Chain, reverse: bool
) -> tuple[Tree, Chain]:
    """`carry, result[i] = step(chain[i], carry, right[i])` for i < `count`; zeros for the rest."""
    longest = largest(count)  # under `vmap`, the members with fewer links are masked
    pages = -(-longest // page)

    def on_page(k: Integer, state: tuple[Tree, Chain]) -> tuple[Tree, Chain]:
        carry, result = state
        first = page * (pages - 1 - k if reverse else k)
        links, rights = jax.tree.map(
            lambda x: lax.dynamic_slice_in_dim(x, first, page), (chain, right)
        )
        used = jnp.minimum(page, longest - first)

        def on_link(j: Integer, state: tuple[Tree, Chain]) -> tuple[Tree, Chain]:
            carry, done = state
            i = used - 1 - j if reverse else j
            new_carry, link = step(links.link(i), carry, rights.link(i))
            carry, link = select(first + i < count, (new_carry, link), (carry, zeros_like(link)))
            return carry, _pasted(done, jax.tree.map(lambda x: x[None], link), i)

        carry, done = lax.fori_loop(0, used, on_link, (carry, zeros_like(rights)))
        return carry, _pasted(result, done, first)

    return lax.fori_loop(0, pages, on_page, (carry, zeros_like(right)))


def _pasted(whole: Chain, part: Chain, first: Integer) -> Chain:
    return jax.tree.map(lambda x, y: lax.dynamic_update_slice_in_dim(x, y, first, 0), whole, part)
