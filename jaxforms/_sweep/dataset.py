"""A sweep as an xarray dataset."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
lazy import xarray  # which is optional

from jaxforms._base.types import Tree
from jaxforms._sweep.labels import Labels

_OUTCOMES = "success", "status", "t_end", "cost"

Variables = dict[str, tuple[list[str], Any]]  # dimensions and values, by name


class _States(NamedTuple):
    symbol: str
    values: Tree
    dims: list[str]  # with which every leaf leads


def to_xarray(grid: Any, t: Any = None) -> Any:
    """An `xarray.Dataset` of the outcomes, and of the states at `t` or `t_eval` if there are any.

    The leaves of a state are named like ``u_a_b``, or like ``u['a']['b']`` if two would otherwise
    have one name. A `SecondOrderODE` adds ``du`` and ``du_end``. It needs the extra
    ``jaxforms[xarray]``.
    """
    dims = ["_".join(axis) for axis in grid._labels]
    coords = _coordinates(dims, grid._labels)
    is_second_order = grid._description.signature.second_order
    states = [_States("u_end", grid.u_end, dims)]
    if is_second_order:
        states.append(_States("du_end", grid.du_end, dims))
    if t is not None or grid.t_eval is not None:
        times = np.asarray(grid.t_eval if t is None else t)
        time_dims = ["t"] if times.ndim == 1 else [f"t_dim_{i}" for i in range(times.ndim)]
        coords["t"] = time_dims, times
        states.append(_States("u", grid.u_eval if t is None else grid(times), dims + time_dims))
        if is_second_order:
            du = grid.du_eval if t is None else grid.derivative(times)
            states.append(_States("du", du, dims + time_dims))
    outcomes = {name: (dims, getattr(grid, name)) for name in _OUTCOMES}
    return xarray.Dataset(outcomes | _named_leaves(states), coords)


def _coordinates(dims: list[str], labels: list[Labels]) -> Variables:
    coords = {}
    for dim, axis in zip(dims, labels, strict=True):
        for name, values in axis.items():
            own = [f"{name}_dim_{i}" for i in range(values.ndim - 1)]
            coords[f"{name}_values" if own else name] = [dim, *own], values
    return coords


def _named_leaves(states: list[_States]) -> Variables:
    def named(suffix: Callable[[Any], str]) -> Variables:
        variables = {}
        for symbol, values, dims in states:
            for path, leaf in jax.tree.leaves_with_path(values):
                own = [f"u{suffix(path)}_dim_{i}" for i in range(leaf.ndim - len(dims))]
                variables[symbol + suffix(path)] = dims + own, leaf
        return variables

    def short(path: Any) -> str:
        return "_" + jax.tree_util.keystr(path, simple=True, separator="_") if path else ""

    variables = named(short)
    count = sum(len(jax.tree.leaves(own.values)) for own in states)
    return variables if len(variables) == count else named(jax.tree_util.keystr)
