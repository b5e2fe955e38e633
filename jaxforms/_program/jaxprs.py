"""Finding and replacing the jaxprs that control flow and calls hold in their parameters."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, Literal, Primitive
from jax.extend.linear_util import WrappedFun

from jaxforms._program import names
from jaxforms._program.sharding import plain_type

Params = dict[str, Any]
Change = Callable[[Primitive, Params], Params]  # It returns the same object to change nothing.


@dataclass(frozen=True, eq=False)
class FixedRule:
    """A custom derivative rule that has been traced, so that `run` reads no more from Python."""

    traces: tuple[Any, ...]  # jaxprs with their constants, which are all that `run` depends on
    run: Callable[..., Any] = field(metadata={"digest": False})

    def __call__(self, *args: Any) -> Any:
        return self.run(*args)


def fixed_rule_in(value: Any) -> FixedRule | None:
    """The fixed rule that a parameter holds, in JAX's wrapper for functions or without it."""
    rule = value.f if isinstance(value, WrappedFun) else value
    return rule if isinstance(rule, FixedRule) else None


def own_copy(const: Array) -> Array:
    """A constant that the user's later writes to a NumPy array do not reach."""
    return const if isinstance(const, jax.Array | jax.Ref) else np.array(const)


def own_literal(atom: Any) -> Any:
    """The same for an operand, since JAX makes a literal of a NumPy array without axes."""
    # A weak type comes from a Python number, which cannot change.
    if isinstance(atom, Literal) and not atom.aval.weak_type and not np.isscalar(atom.val):
        return Literal(own_copy(atom.val), atom.aval)
    return atom


def evaluate(jaxpr: Jaxpr, consts: Sequence[Array], *args: Array) -> list[Array]:
    return jax.core.eval_jaxpr(jaxpr, consts, *args)


def primitives_in(primitive: Primitive, params: Params, results: int) -> Iterator[tuple[str, int]]:
    """The name and the number of results of an operation, and of all within it at any depth."""
    yield primitive.name, results
    if primitive.name == names.HI_PRIMITIVE:
        params = params[names.HI_OPERATION].params
    for jaxpr in _jaxprs_in(params.values()):
        for eqn in jaxpr.eqns:
            yield from primitives_in(eqn.primitive, eqn.params, len(eqn.outvars))


def holds_jaxprs(params: Params) -> bool:
    return bool(params and _jaxprs_in(params.values()))


def _jaxprs_in(values: Iterable[Any]) -> list[Jaxpr]:
    found = []
    for value in values:
        if isinstance(value, tuple):
            found += _jaxprs_in(value)
        elif isinstance(value, Jaxpr):
            found.append(value)
    return found


def rewrite_params(params: Params, change: Change) -> Params:
    """`params`, with `change` applied to every equation of the jaxprs among them.

    Nothing is changed in place, since JAX shares the jaxprs of jitted functions with their other
    callers. What needs no change stays the same object, for which JAX's caches still hold.
    """
    new = {name: rewrite(value, change) for name, value in params.items()}
    return params if all(new[name] is params[name] for name in params) else new


def rewrite(value: Any, change: Change) -> Any:
    """A jaxpr or a tuple of them, with `change` applied to each equation. Other values stay."""
    if isinstance(value, Jaxpr):
        return _rewrite_jaxpr(value, change)
    if not isinstance(value, tuple):
        return value
    items = [rewrite(item, change) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def _rewrite_jaxpr(jaxpr: Jaxpr, change: Change) -> Jaxpr:
    """The result also has its own copies of NumPy's arrays, and no mesh in its types."""
    atoms, consts = _new_atoms(jaxpr), [own_copy(const) for const in jaxpr.consts]
    pairs = [(eqn, change(eqn.primitive, eqn.params)) for eqn in jaxpr.eqns]
    same_consts = all(map(operator.is_, consts, jaxpr.consts, strict=True))
    if not atoms and same_consts and all(params is eqn.params for eqn, params in pairs):
        return jaxpr

    def renamed(owner: Any, *fields: str) -> dict[str, list[Any]]:
        return {name: [atoms.get(id(x), x) for x in getattr(owner, name)] for name in fields}

    eqns = [eqn.replace(params=own, **renamed(eqn, "invars", "outvars")) for eqn, own in pairs]
    parts = {"eqns": eqns, **renamed(jaxpr, "constvars", "invars", "outvars")}
    return jaxpr.replace(**parts, **({"consts": consts} if consts else {}))


def _new_atoms(jaxpr: Jaxpr) -> dict[int, Any]:
    """By id, what takes the place of a literal, or of a variable whose type has a mesh."""
    variables = [*jaxpr.constvars, *jaxpr.invars, *(x for eqn in jaxpr.eqns for x in eqn.outvars)]
    plain = {id(x): type(x)(kind) for x in variables if (kind := plain_type(x.aval)) is not x.aval}
    operands = [*jaxpr.outvars, *(x for eqn in jaxpr.eqns for x in eqn.invars)]
    return plain | {id(x): own for x in operands if (own := own_literal(x)) is not x}
