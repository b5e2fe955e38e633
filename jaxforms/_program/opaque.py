"""A function with its own derivative and batching rules, which no transformation looks into.

`jax.custom_jvp` would not do: partial evaluation of a `scan` may drop its rule, after which
second derivatives are silently wrong.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxforms._base.trees import Leaves
from jaxforms._base.types import Tree
from jaxforms._program.capture import effects_in
from jaxforms._program.kernels import as_one_kernel
from jaxforms._program.members import over_members
from jaxforms._program.settings import own_settings

Arrays = Sequence[Array]


@dataclass(frozen=True, eq=False)
class _Rules:
    """The function on flat lists of arrays."""

    run: Callable[..., Arrays]
    jvp: Callable[[Arrays, Leaves], tuple[Arrays, Arrays]]  # a missing tangent is zero
    shapes: Sequence[jax.ShapeDtypeStruct]  # of the results
    in_turn: bool
    effects: frozenset[Any]


def opaque(
    function: Callable[[Tree], Tree],
    jvp: Callable[[Tree, Leaves], tuple[Tree, Tree]],
    given: Tree,
    result: Tree,
    in_turn: bool,
) -> Tree:
    """`function(given)`, a pytree of float arrays shaped like `result`.

    `jvp(given, tangents)` gets the tangents of the leaves that have any. Neither function may close
    over a traced value. With `in_turn`, `vmap` runs its members one after the other.
    """
    leaves, in_tree = jax.tree.flatten(given)
    shapes, out_tree = jax.tree.flatten(result)

    def flat_run(*leaves: Array) -> Arrays:
        return jax.tree.leaves(as_one_kernel(function, in_tree.unflatten(leaves)))

    def flat_jvp(leaves: Arrays, tangents: Leaves) -> tuple[Arrays, Arrays]:
        value, tangent = jvp(in_tree.unflatten(leaves), tangents)
        return jax.tree.leaves(value), jax.tree.leaves(tangent)

    rules = _Rules(
        run=jax.jit(flat_run),
        jvp=flat_jvp,
        shapes=shapes,
        in_turn=in_turn,
        effects=effects_in(given),
    )
    return out_tree.unflatten(_opaque_p.bind(*leaves, rules=rules))


@own_settings()
def _run(*leaves: Array, rules: _Rules) -> Arrays:
    return rules.run(*leaves)


def _types_and_effects(*_: Any, rules: _Rules) -> tuple[list[Any], frozenset[Any]]:
    return [jax.core.ShapedArray(x.shape, x.dtype) for x in rules.shapes], rules.effects


@own_settings()
def _jvp(primals: Arrays, tangents: Arrays, *, rules: _Rules) -> tuple[Arrays, Arrays]:
    return rules.jvp(primals, {i: t for i, t in enumerate(tangents) if type(t) is not ad.Zero})


def _batch(
    axis: Any, leaves: Arrays, dims: Sequence[int | None], *, rules: _Rules
) -> tuple[Arrays, list[int | None]]:
    """The batch is an opaque function too, whose rules are those of a member, mapped."""
    if all(dim is None for dim in dims):
        return _opaque_p.bind(*leaves, rules=rules), [None] * len(rules.shapes)
    axes = [None if dim is None else 0 for dim in dims]
    pairs = zip(leaves, dims, strict=True)
    leaves = [x if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in pairs]

    def jvp(leaves: Arrays, tangents: Leaves) -> tuple[Arrays, Arrays]:
        return jax.vmap(rules.jvp, (axes, {i: axes[i] for i in tangents}))(list(leaves), tangents)

    batched = replace(
        rules,
        run=jax.jit(over_members(rules.run, tuple(axes), rules.in_turn)),
        jvp=jvp,
        shapes=[jax.ShapeDtypeStruct((axis.size, *x.shape), x.dtype) for x in rules.shapes],
    )
    return _opaque_p.bind(*leaves, rules=batched), [0] * len(rules.shapes)


_opaque_p = Primitive("march")
_opaque_p.multiple_results = True
_opaque_p.def_impl(_run)
_opaque_p.def_effectful_abstract_eval(_types_and_effects)
mlir.register_lowering(_opaque_p, mlir.lower_fun(_run, multiple_results=True))
ad.primitive_jvps[_opaque_p] = _jvp
batching.fancy_primitive_batchers[_opaque_p] = _batch
