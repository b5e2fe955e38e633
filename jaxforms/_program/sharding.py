"""Keeping the caller's mesh out of the types within a march.

On an explicit mesh, and inside a `shard_map`, the type of an array says how it lies on the devices.
A loop must keep its types, and a march starts most of its state from constants, which lie
differently from its inputs. So inside a march no type says anything about devices.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax
from jax import Array, lax
from jax._src.config import _check_vma
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxforms._base.types import Tree

Axes = frozenset[str]  # of a `shard_map`, along which a value differs between the devices


def no_mesh() -> AbstractContextManager[Any]:
    """A context without the caller's mesh, for work that places itself on devices."""
    return jax.set_mesh(None)


@contextmanager
def plain_tracing() -> Iterator[None]:
    """A context in which a trace records nothing about devices, except in what it closes over."""
    with _check_vma(False), jax.sharding.use_abstract_mesh(AbstractMesh((), ())):
        yield


def plain_type(kind: Any) -> Any:
    """The type of an array, without its mesh."""
    if not isinstance(kind, jax.core.ShapedArray) or kind.sharding.mesh.empty:
        return kind
    return jax.core.ShapedArray(kind.shape, kind.dtype, kind.weak_type)


def with_plain_types(function: Callable[[Tree], Tree], given: Tree) -> Tree:
    """`function(given)`, whose result counts as differing between devices if any input does."""
    types = [jax.typeof(leaf) for leaf in jax.tree.leaves(given)]
    axes: Axes = frozenset().union(*(own.mat.varying for own in types))

    def without_variation(given: Tree) -> Tree:
        if not axes:
            return function(given)
        result = function(
            jax.tree.map(lambda x: _relabelled(_varying(x, axes), frozenset()), given)
        )
        return jax.tree.map(lambda x: _relabelled(x, axes), result)

    meshes = [jax.sharding.get_abstract_mesh(), *(own.sharding.mesh for own in types)]
    mesh = next((mesh for mesh in meshes if not mesh.empty), meshes[0])
    if not mesh.explicit_axes:
        return without_variation(given)
    with jax.sharding.use_abstract_mesh(mesh):
        automatic = jax.sharding.auto_axes(axes=mesh.explicit_axes, out_sharding=PartitionSpec())
        return automatic(without_variation)(given)


def _varying(x: Array, axes: Axes) -> Array:
    """The gradient in a value that the devices share is summed here, once, and not in a loop."""
    return lax.pcast(x, tuple(sorted(axes - jax.typeof(x).mat.varying)), to="varying")


def _relabelled(x: Array, axes: Axes) -> Array:
    """`x` itself, with a type that says that it differs along these axes."""
    return _relabel_p.bind(x, axes=axes)


def _relabelled_type(kind: Any, axes: Axes) -> Any:
    here = NamedSharding(jax.sharding.get_abstract_mesh(), PartitionSpec())
    return kind.update(sharding=here, manual_axis_type=kind.mat.update(varying=axes))


_relabel_p = Primitive("relabel")
_relabel_p.def_impl(lambda x, axes: x)
_relabel_p.def_abstract_eval(_relabelled_type)
mlir.register_lowering(_relabel_p, lambda context, x, axes: [x])
ad.deflinear2(_relabel_p, lambda cotangent, x, axes: [_relabelled(cotangent, x.aval.mat.varying)])
batching.fancy_primitive_batchers[_relabel_p] = lambda _, values, dims, axes: (
    _relabelled(values[0], axes),
    dims[0],
)
