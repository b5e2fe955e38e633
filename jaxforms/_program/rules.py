"""Fixing the custom rules of a function at the moment when it is captured.

JAX keeps a derivative rule as a Python function and traces it when a derivative is first taken.
By then a global that it reads may have changed, and no digest can see what it will compute. Here
each rule is traced at once, and replaced by one that replays the trace.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import jax
from jax import Array
from jax.errors import UnexpectedTracerError
from jax.extend.core import Jaxpr, Primitive
from jax.extend.linear_util import WrappedFun, wrap_init
from jax.interpreters import ad

from jaxforms._program import names
from jaxforms._program.jaxprs import (
    FixedRule,
    Params,
    evaluate,
    holds_jaxprs,
    own_copy,
    rewrite,
    rewrite_params,
)
from jaxforms._program.tracers import is_traced

# A rule may call functions with rules, and most call their own function, so there is no last one.
# Three orders cover the second derivatives of a solution, on top of the solver's own Jacobian.
FIXED_ORDERS = 3

Zeros = tuple[bool, ...]  # for each argument, whether its tangent is known to be zero


class ClosureError(Exception):
    """A rule reads a traced value that is not among its arguments. JAX's loops fail on that too."""

    def __init__(self) -> None:
        super().__init__(
            "the rule of a custom_jvp or custom_vjp function closes over a traced value, such as "
            "one of `args` or an input of jit, vmap or grad: pass that value to the function as "
            "an ordinary argument, not by a closure or in nondiff_argnums"
        )


class _Trace(NamedTuple):
    jaxpr: Jaxpr
    consts: Sequence[Array]


def with_fixed_rules(primitive: Primitive, params: Params, orders: int = FIXED_ORDERS) -> Params:
    """The parameters of an operation, with its rules and all rules within it fixed."""
    if holds_jaxprs(params):
        params = rewrite_params(params, partial(with_fixed_rules, orders=orders))
    if primitive.name == names.CUSTOM_JVP:
        return params | {names.JVP_RULE: _fix_jvp(params, orders)}
    if primitive.name == names.CUSTOM_VJP:
        return params | _fix_vjp(params, orders)
    if primitive.name == names.PURE_CALLBACK and params[names.CALLBACK_BATCHING] is None:
        # The solver batches over points and members, which JAX refuses unless it is told how.
        return params | {names.CALLBACK_BATCHING: names.ONE_CALL_EACH}
    return params


def _fix_jvp(params: Params, orders: int) -> WrappedFun:
    """A forward rule. JAX asks it for a jaxpr, given which of the tangents are zero."""
    original = params[names.JVP_RULE]
    traces: dict[Zeros, tuple[Any, ...]] = {}
    errors: dict[Zeros, Exception] = {}
    for zeros in _cases_to_trace(params, orders):
        try:
            jaxpr, consts, zero_results = original.call_wrapped(*zeros)
            traces[zeros] = (*_fix_trace(jaxpr, consts, orders), zero_results)
        except UnexpectedTracerError:
            errors[zeros] = ClosureError()
        except Exception as error:
            # A rule may refuse a derivative that nobody will ask for, so its error must wait.
            errors[zeros] = error

    def run(*zeros: bool) -> tuple[Any, ...]:
        if zeros in errors:
            raise errors[zeros]
        return traces[zeros] if zeros in traces else original.call_wrapped(*zeros)

    return _in_place_of(original, FixedRule(traces=tuple(traces.items()), run=run))


def _cases_to_trace(params: Params, orders: int) -> list[Zeros]:
    """Most rules are given every tangent. One that asks to see zeros may branch on them.

    There are too many combinations to trace them all. Each argument alone, and all together,
    reach the branch that such a rule has for each argument.
    """
    if orders == 0:
        return []
    count = len(_argument_types(params))
    together = (False,) * count
    if not params[names.CUSTOM_SEES_ZEROS] or orders < FIXED_ORDERS or count == 1:
        return [together]
    return [together, *(tuple(i != alone for i in range(count)) for alone in range(count))]


def _fix_vjp(params: Params, orders: int) -> Params:
    """The parameters that make up a reverse rule."""
    if orders == 0:
        return _untraced_vjp(params, forward=params[names.VJP_FORWARD].call_wrapped)
    try:
        return _trace_vjp(params, orders)
    except ClosureError, UnexpectedTracerError:
        return _untraced_vjp(params, forward=_refuse_closure)
    except Exception:
        # It may still work for fewer arguments. Left as it is, it equals no other rule.
        return {}


def _untraced_vjp(params: Params, forward: Callable[..., Any]) -> Params:
    backward = params[names.VJP_BACKWARD]
    return {
        names.VJP_FORWARD: _in_place_of(params[names.VJP_FORWARD], _untraced(forward)),
        names.VJP_BACKWARD: _in_place_of(backward, _untraced(backward.call_wrapped)),
        names.VJP_STRUCTURE: _untraced(params[names.VJP_STRUCTURE]),
    }


def _refuse_closure(*_: Any) -> NoReturn:
    raise ClosureError


def _trace_vjp(params: Params, orders: int) -> Params:
    """Trace both passes for a derivative in all arguments, which serves for any of them."""
    forward, backward = params[names.VJP_FORWARD], params[names.VJP_BACKWARD]
    all_vary = [True] * len(_argument_types(params))
    jaxpr, consts = forward.call_wrapped(*all_vary)
    trace = _fix_trace(jaxpr, consts, orders)
    # JAX knows the structure of the residuals only once the forward pass has been traced.
    structure = params[names.VJP_STRUCTURE]()
    _, _, sources = structure
    given = _backward_argument_types(params[names.CUSTOM_BODY], trace.jaxpr, sources)
    return {
        names.VJP_FORWARD: _in_place_of(forward, FixedRule(traces=(trace,), run=lambda *_: trace)),
        names.VJP_BACKWARD: _in_place_of(backward, _trace_backward(backward, given, orders)),
        names.VJP_STRUCTURE: FixedRule(traces=(sources,), run=lambda: structure),
        names.CUSTOM_SEES_ZEROS: False,
    }


def _backward_argument_types(
    body: Jaxpr, forward: Jaxpr, sources: Sequence[int | None]
) -> list[Any]:
    """The types of the residuals, and then of the cotangents.

    A residual is the operand that `sources` names, or else the next result of the forward pass.
    """
    computed = iter(forward.outvars)
    residuals = [next(computed) if i is None else body.invars[i] for i in sources]
    return [x.aval for x in residuals] + [x.aval.to_tangent_aval() for x in body.outvars]


def _trace_backward(backward: WrappedFun, given: Sequence[Any], orders: int) -> FixedRule:
    def cotangents(*args: Array) -> Any:
        is_zero = lambda x: isinstance(x, ad.Zero)
        return jax.tree.map(ad.instantiate_zeros, backward.call_wrapped(*args), is_leaf=is_zero)

    closed, shapes = jax.make_jaxpr(cotangents, return_shape=True)(*given)
    trace, tree = _fix_trace(closed, closed.consts, orders), jax.tree.structure(shapes)
    return FixedRule(traces=(trace,), run=lambda *args: tree.unflatten(evaluate(*trace, *args)))


def _fix_trace(jaxpr: Jaxpr, consts: Sequence[Array], orders: int) -> _Trace:
    """The trace of a rule. The rules within it are needed for derivatives one order higher."""
    if is_traced(consts):
        raise ClosureError
    return _Trace(
        jaxpr=rewrite(jaxpr, partial(with_fixed_rules, orders=orders - 1)),
        consts=[own_copy(const) for const in consts],
    )


def _argument_types(params: Params) -> list[Any]:
    """The operands of a custom function begin with what it closes over, which no rule is given."""
    return params[names.CUSTOM_BODY].in_avals[params[names.CUSTOM_CONST_COUNT] :]


def _untraced(run: Callable[..., Any]) -> FixedRule:
    """A rule that only raises or is beyond the fixed orders, which the digest passes over."""
    return FixedRule(traces=(), run=run)


def _in_place_of(original: WrappedFun, rule: FixedRule) -> WrappedFun:
    return wrap_init(rule, debug_info=original.debug_info)
