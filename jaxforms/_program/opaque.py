"""A function with its own derivative and batching rules, which no transformation looks into.

`jax.custom_jvp` would not do: partial evaluation of a `scan` may drop its rule, after which
second derivatives are silently wrong.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxforms._base.types import Tree
from jaxforms._program.kernels import as_one_kernel
from jaxforms._program.members import over_members

Leaves = Sequence[Array]
Tangents = dict[int, Array]  # by position among the leaves; missing ones are zero


@dataclass(frozen=True, eq=False)
class _Rules:
    run: Callable[..., Leaves]
    jvp: Callable[[Leaves, Tangents], tuple[Leaves, Leaves]]
    shapes: Sequence[Any]
    in_turn: bool


def opaque(
    function: Callable[[Tree], Tree],
    jvp: Callable[[Tree, Tangents], tuple[Tree, Tree]],
    given: Tree,
    result: Tree,
    in_turn: bool,
) -> Tree:
    """`function(given)`, a pytree of float arrays shaped like `result`.

    With `in_turn`, `vmap` runs its members one after the other.
    """
    leaves, in_tree = jax.tree.flatten(given)
    shapes, out_tree = jax.tree.flatten(result)

    def flat_jvp(leaves: Leaves, tangents: Tangents) -> tuple[Leaves, Leaves]:
        value, tangent = jvp(in_tree.unflatten(leaves), tangents)
        return jax.tree.leaves(value), jax.tree.leaves(tangent)

    run = jax.jit(
        lambda *leaves: jax.tree.leaves(as_one_kernel(function, in_tree.unflatten(leaves)))
    )
    return out_tree.unflatten(_march_p.bind(*leaves, rules=_Rules(run, flat_jvp, shapes, in_turn)))


def _jvp(primals: Leaves, tangents: Leaves, *, rules: _Rules) -> tuple[Leaves, Leaves]:
    return rules.jvp(primals, {i: t for i, t in enumerate(tangents) if type(t) is not ad.Zero})


def _batch(
    leaves: Leaves, dims: Sequence[int | None], *, rules: _Rules
) -> tuple[Leaves, list[int]]:
    axes = [None if dim is None else 0 for dim in dims]
    leaves = [
        x if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in zip(leaves, dims, strict=True)
    ]
    size = len(leaves[axes.index(0)])

    def jvp(leaves: Leaves, tangents: Tangents) -> tuple[Leaves, Leaves]:
        return jax.vmap(rules.jvp, (axes, {i: axes[i] for i in tangents}))(list(leaves), tangents)

    shapes = [jax.ShapeDtypeStruct((size, *shape.shape), shape.dtype) for shape in rules.shapes]
    run = jax.jit(over_members(rules.run, tuple(axes), rules.in_turn))
    return _march_p.bind(*leaves, rules=_Rules(run, jvp, shapes, rules.in_turn)), [0] * len(shapes)


def _run(*leaves: Array, rules: _Rules) -> Leaves:
    return rules.run(*leaves)


_march_p = Primitive("march")
_march_p.multiple_results = True
_march_p.def_impl(_run)
_march_p.def_abstract_eval(
    lambda *_, rules: [jax.core.ShapedArray(s.shape, s.dtype) for s in rules.shapes]
)
mlir.register_lowering(_march_p, mlir.lower_fun(_run, multiple_results=True))
ad.primitive_jvps[_march_p] = _jvp
batching.primitive_batchers[_march_p] = _batch
