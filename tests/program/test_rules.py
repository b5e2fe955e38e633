"""Custom derivative rules are part of a program, and are fixed when it is captured."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.custom_derivatives import SymbolicZero

import jaxforms as jf
from jaxforms._program.capture import capture
from jaxforms._program.digest import digest
from jaxforms._program.rules import ClosureError

U = np.array([1.0, 2.0])


def with_jvp(slope):
    """The identity, whose rule claims the slope that `slope()` returns."""
    same = jax.custom_jvp(lambda u: u)
    same.defjvp(lambda primals, tangents: (same(*primals), slope() * tangents[0]))
    return same


def with_backward_pass(slope):
    same = jax.custom_vjp(lambda u: u)
    same.defvjp(lambda u: (same(u), None), lambda _, g: (slope() * g,))
    return same


def with_forward_pass(slope):
    same = jax.custom_vjp(lambda u: u)
    same.defvjp(lambda u: (u, (u, u * slope())), lambda kept, g: (kept[1] / kept[0] * g,))
    return same


def with_symbolic_zeros(slope):
    """Only the branch for a derivative in the first argument alone reads the slope."""
    first = jax.custom_jvp(lambda u, v: u)

    def rule(primals, tangents):
        is_alone = isinstance(tangents[1], SymbolicZero)
        return primals[0], slope() * tangents[0] if is_alone else tangents[1]

    first.defjvp(rule, symbolic_zeros=True)
    return lambda u: first(u, U)


RULES = [with_jvp, with_backward_pass, with_forward_pass, with_symbolic_zeros]
PLACES = {
    "plain": lambda f: f,
    "jit": lambda f: jax.jit(lambda u: f(u)),
    "cond": lambda f: lambda u: lax.cond(u[0] > 0, f, jnp.sin, u),
    "scan": lambda f: lambda u: lax.scan(lambda u, _: (f(u), None), u, length=1)[0],
    "jit in cond": lambda f: lambda u: lax.cond(u[0] > 0, jax.jit(lambda u: f(u)), jnp.sin, u),
    "checkpoint": lambda f: jax.checkpoint(lambda u: f(u)),
}


@jax.jit
def slopes(traced):
    """Like a solve, this is compiled once for each program."""
    return jax.grad(lambda u: traced(u).sum())(U)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_fixed_with_the_constants_that_only_it_reads(rule, place):
    rates = np.full(2, 3.0)
    build = lambda: capture(PLACES[place](rule(lambda: rates)), U)
    first, again = build(), build()
    rates[:] = 5.0
    second = build()
    rates = np.full(2, 7.0)
    assert first.program == again.program != second.program
    assert digest(first).text == digest(again).text != digest(second).text
    assert digest(first).obstacle is None
    assert (slopes(first).tolist(), slopes(second).tolist()) == ([3, 3], [5, 5])


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("place", PLACES)
def test_a_later_write_to_an_array_does_not_reach_a_captured_function(place, dtype, shape):
    rates = np.full(shape, 3, dtype)
    traced = capture(PLACES[place](lambda u: rates * jax.nn.relu(u)), U)
    rates[...] = 5
    assert (traced(U).tolist(), slopes(traced).tolist()) == ([3, 6], [3, 3])


@pytest.mark.parametrize("rule", RULES)
def test_one_function_whose_rule_reads_a_changed_global(rule):
    settings = {"slope": 11.0}
    function = rule(lambda: settings["slope"])
    first = capture(function, U)
    settings["slope"] = 13.0
    second = capture(function, U)
    assert (slopes(first).tolist(), slopes(second).tolist()) == ([11, 11], [13, 13])


@pytest.mark.parametrize("order", [2, 3])
def test_a_rule_that_only_higher_derivatives_reach(order):
    def with_slope(slope):
        function = jax.custom_jvp(lambda u: u)
        function.defjvp(lambda primals, tangents: (primals[0], slope(*primals) * tangents[0]))
        return function

    settings = {"slope": 3.0}
    function = with_jvp(lambda: settings["slope"])
    for _ in range(order - 1):
        function = with_slope(function)

    @jax.jit
    def derivative(traced):
        for _ in range(order):
            traced = jax.grad(traced)
        return traced(1.0)

    first = capture(function, 1.0)
    settings["slope"] = 5.0
    assert (derivative(capture(function, 1.0)), derivative(first)) == (5, 3)


def test_derivatives_beyond_the_fixed_orders_are_still_there():
    ours, theirs = capture(jax.nn.softplus, 1.0), lambda x: jnp.log1p(jnp.exp(x))
    for _ in range(4):
        ours, theirs = jax.jacfwd(ours), jax.jacfwd(theirs)
    np.testing.assert_allclose(jax.jit(ours)(0.3), jax.jit(theirs)(0.3))


def test_a_reverse_rule_with_constants_integers_and_a_missing_cotangent():
    @jax.custom_vjp
    def function(u, count, v):
        return U * u * count + v

    function.defvjp(
        lambda u, count, v: (function(u, count, v), (count, u, jnp.sin(v))),
        lambda kept, g: (kept[0] * kept[1] * kept[2] * g, None, None),
    )
    total = lambda u, v: function(u, 3, v).sum()
    actual = jax.jit(jax.grad(capture(total, U, U), (0, 1)))(U, U)
    np.testing.assert_allclose(actual, (3 * U * np.sin(U), [0, 0]))


def test_a_rule_that_refuses_does_so_only_when_it_is_needed():
    def refuse():
        raise NotImplementedError("no slope")

    for rule in (with_jvp, with_backward_pass):
        traced = capture(rule(refuse), U)
        np.testing.assert_array_equal(traced(U), U)
        with pytest.raises(NotImplementedError, match="no slope"):
            slopes(traced)


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap])
@pytest.mark.parametrize("rule", RULES)
def test_a_rule_that_closes_over_a_tracer_is_refused_when_it_is_needed(rule, transform):
    traced = lambda k: capture(rule(lambda: k), U)
    np.testing.assert_array_equal(transform(lambda k: k * traced(k)(U)[1])(U), 2 * U)
    with pytest.raises(ClosureError, match="ordinary argument"):
        transform(lambda k: slopes(traced(k)))(U)


@pytest.mark.slow
def test_solve_names_a_rule_that_closes_over_a_tracer_and_the_remedy_works():
    def end(f, k):
        return jf.solve(jf.ODE(f, (0, 1), 1, args=(k,))).u_end

    with pytest.raises(ClosureError, match="closes over a traced value"):
        end(lambda t, u, k: -with_jvp(lambda: k)(u), 1.0)
    for transform in jax.jit, jax.grad:
        with pytest.raises(ClosureError, match="closes over a traced value"):
            transform(lambda k: end(lambda t, u, _: -with_jvp(lambda: k)(u), 1.0))(1.0)

    times = jax.custom_jvp(lambda k, u: k * u)
    times.defjvps(lambda dk, _, k, u: dk * u, lambda du, _, k, u: k * du)
    np.testing.assert_allclose(end(lambda t, u, k: -times(k, u), 2.0), np.exp(-2))


def test_a_rule_that_no_derivative_reaches_is_no_obstacle_to_a_checkpoint():
    traced = capture(jax.scipy.special.expi, U)
    assert digest(traced).obstacle is None
    np.testing.assert_allclose(slopes(traced), np.exp(U) / U)


def test_a_batching_rule_is_named_as_an_obstacle_to_a_checkpoint():
    same = jax.custom_batching.custom_vmap(lambda u: u)

    @same.def_vmap
    def batched(size, is_batched, u):
        return u, is_batched[0]

    assert digest(capture(same, U)).obstacle == "a Python function, `batched`"


def test_the_tangent_solver_of_a_root_is_part_of_the_program():
    def root(factor):
        solve, tangent = lambda f, x: x, lambda g, y: factor * y / g(1.0)
        return capture(lambda u: lax.custom_root(lambda x: x - u[0], u[0], solve, tangent), U)

    assert root(1.0).program == root(1.0).program != root(2.0).program
    assert (slopes(root(1.0)).tolist(), slopes(root(2.0)).tolist()) == ([1, 0], [2, 0])


def test_the_jitted_function_of_the_user_is_left_as_it_was():
    settings = {"slope": 3.0}
    jitted = jax.jit(with_backward_pass(lambda: settings["slope"]))
    capture(PLACES["cond"](jitted), U)
    settings["slope"] = 5.0
    np.testing.assert_array_equal(jax.grad(lambda u: jitted(u).sum())(U), [5, 5])
