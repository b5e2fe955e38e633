"""Writing the members' values into a system and a plan, with the members as the leading axis."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxforms._base.types import Tree
from jaxforms.flatten import split_args
from jaxforms.plan import Plan
from jaxforms.problem import Problem
from jaxforms.system import System

Values = dict[str, Tree]  # by the names of the axes


def batched_system(problem: Problem, values: Values, count: int) -> System:
    system, varied = problem.system, {name.split(".")[0] for name in values}
    shared: dict[int, Any] = {}

    def with_axis(leaf: Any) -> Any:
        if not _is_array(leaf):
            return leaf
        view = np.broadcast_to(leaf, (count, *leaf.shape))
        shared[id(view)] = view, leaf
        return view

    def field(own: str) -> Tree:
        tree = jax.tree.map(with_axis, getattr(problem, own))
        for name, value in values.items():
            if name.split(".")[0] == own:
                tree = assign(tree, name, value, members=True)
        return tree

    if "t_span" in varied:
        t0, t1 = field("t_span")
        system = replace(system, t0=t0, t1=t1)
    if "args" in varied:
        # What all members share, such as the weights of a neural ODE, is not copied for each.
        args = jax.tree.map(lambda x: shared.get(id(x), (x, x))[1], field("args"))
        system = replace(system, args=split_args(args, problem.has_static_integers)[0])
    pack = system.signature.state.pack
    if varied & {"u0", "du0"} and system.signature.second_order:
        return replace(system, u0=pack((field("u0"), field("du0"))))
    return replace(system, **{name: pack(field(name)) for name in varied & {"u0", "du0"}})


def batched_plan(plan: Plan, values: Values) -> Plan:
    tolerance = plan.tolerance._replace(**{k: values[k] for k in values.keys() & {"rtol", "atol"}})
    plan = replace(plan, tolerance=tolerance, max_length=values.get("max_length", plan.max_length))
    method: Any = plan.method
    if "learning_rate" in values:
        method = replace(method, optimizer=replace(method.optimizer, rate=values["learning_rate"]))
    if values.keys() & {"order", "init", "seed"}:
        fit = method.fit
        start = values.get("init", fit.start)
        start = start._replace(seed=values.get("seed", start.seed))
        method = replace(
            method, fit=replace(fit, start=start, order=values.get("order", fit.order))
        )
    return replace(plan, method=method)


def assign(tree: Tree, name: str, value: Any, members: bool = False) -> Tree:
    """`tree` with `value` at the place that a name such as ``args.0.k`` gives after its first word.

    With `members`, both lead with an axis of members.
    """

    def descend(node: Tree, keys: list[str]) -> Tree:
        if not keys:
            # One number for each member may stand for a whole array, as it may in du0.
            fills = members and _is_array(node) and _is_array(value) and value.ndim == 1
            return np.broadcast_to(value, node.T.shape).T if fills else value
        if _is_array(node):
            return set_entry(np.asarray(node), keys)
        pairs, structure = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
        own = [jax.tree_util.keystr(path, simple=True) for path, _ in pairs]
        if keys[0] not in own:
            others = ", ".join(filter(None, own)) or "none"
            raise ValueError(
                f"unknown axis {name!r}: there is no part {keys[0]!r}; parts: {others}"
            )
        children, k = [child for _, child in pairs], own.index(keys[0])
        children[k] = descend(children[k], keys[1:])
        return structure.unflatten(children)

    def set_entry(array: np.ndarray, keys: list[str]) -> np.ndarray:
        changed: Any = array.astype(np.result_type(array, np.asarray(value)))
        try:
            changed[(*[slice(None)] * members, *map(int, keys))] = value
        except (ValueError, IndexError) as error:
            shape = array.shape[members:]
            raise ValueError(f"the axis {name!r} does not fit an array of shape {shape}") from error
        return changed

    return descend(tree, name.split(".")[1:])


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic | jax.Array)
