"""Each name in `names` against what JAX emits, so that a new name in JAX fails here."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from jaxforms._program import names
from jaxforms._program.tracers import derivative_order

U = np.array([1.0, 2.0, 3.0])
A = np.ones((2, 3))


def last_equation(function, argument=U):
    return jax.make_jaxpr(function)(argument).eqns[-1]


def emitted(*functions):
    return {last_equation(function).primitive.name for function in functions}


def test_the_sets_hold_what_their_operations_emit():
    add, subtract = lambda u: u + u, lambda u: u - u
    gathered = lambda u: jax.grad(lambda u: (u * u).sum())(u)
    assert emitted(add, subtract, gathered, jnp.sum, lax.cumsum, lambda u: A @ u) == names.SUMS
    others = [lambda u, op=op: op(u, u) for op in (lax.mul, lax.div, lax.max, lax.min)]
    assert emitted(add, subtract, *others, lambda u: lax.select(u > 0, u, u)) == names.ELEMENTWISE
    joins = lambda u: jnp.concatenate([u, u]), lambda u: jnp.stack([u, u])
    assert emitted(*joins) == names.JOINS


def test_arithmetic():
    power = last_equation(lambda u: u**1.5)
    assert (power.primitive.name, power.invars[1].val) == (names.POWER, 1.5)
    widened = lambda u: lax.dot(u, u, precision="highest", preferred_element_type=np.float64)
    product = last_equation(widened, U.astype(np.float32))
    assert product.primitive.name == names.PRODUCT
    assert product.params[names.PRODUCT_AXES] == (((0,), (0,)), ((), ()))
    assert product.params[names.PRODUCT_DTYPE] == np.float64
    assert product.params[names.PRODUCT_PRECISION] == (lax.Precision.HIGHEST,) * 2
    assert product.params[names.PRODUCT_SHARDING] is None


def test_changes_of_shape():
    broadcast = last_equation(lambda u: lax.broadcast_in_dim(u, (2, 3), (1,)))
    assert broadcast.primitive.name == names.BROADCAST
    assert broadcast.params[names.BROADCAST_SHAPE] == (2, 3)
    assert broadcast.params[names.BROADCAST_KEPT_AXES] == (1,)
    reshape = last_equation(lambda a: lax.reshape(a, (6,), (1, 0)), A)
    assert reshape.primitive.name == names.RESHAPE
    assert reshape.params[names.RESHAPE_SHAPE] == (6,)
    assert reshape.params[names.RESHAPE_TRANSPOSITION] == (1, 0)


def test_jit():
    call = last_equation(jax.jit(lambda u: u**1.5).__call__)
    assert call.primitive.name == names.JIT
    assert [eqn.primitive.name for eqn in call.params[names.JIT_BODY].eqns] == [names.POWER]


def test_hi_primitive():
    call = last_equation(lambda u: jnp.searchsorted(u, u, side="right"))
    while call.primitive.name == names.JIT:
        call = call.params[names.JIT_BODY].eqns[-1]
    assert call.primitive.name == names.HI_PRIMITIVE
    assert call.params[names.HI_OPERATION].params["side"] == "right"


def test_custom_jvp():
    scale = jax.custom_jvp(lambda u: U * u)
    scale.defjvp(lambda p, t: (p[0], t[0] ** 1.5), symbolic_zeros=True)
    call = last_equation(scale)
    assert call.primitive.name == names.CUSTOM_JVP
    assert call.params[names.CUSTOM_CONST_COUNT] == 1
    assert call.params[names.CUSTOM_SEES_ZEROS] is True
    assert len(call.params[names.CUSTOM_BODY].invars) == 2
    rule, _, _ = call.params[names.JVP_RULE].call_wrapped(False)
    assert rule.eqns[-1].primitive.name == names.POWER


def test_custom_vjp():
    same = jax.custom_vjp(lambda u: u)
    same.defvjp(lambda u: (u, u**1.5), lambda residual, g: (residual * g,))
    call = last_equation(same)
    assert call.primitive.name == names.CUSTOM_VJP
    forward, _ = call.params[names.VJP_FORWARD].call_wrapped(True)
    assert forward.eqns[-1].primitive.name == names.POWER
    assert call.params[names.VJP_STRUCTURE]()[2] == [None]
    (cotangent,) = jax.tree.leaves(call.params[names.VJP_BACKWARD].call_wrapped(U, U))
    np.testing.assert_array_equal(cotangent, U * U)


def test_callbacks():
    pure = last_equation(lambda u: jax.pure_callback(np.sin, u, u, vmap_method=names.ONE_CALL_EACH))
    assert pure.primitive.name == names.PURE_CALLBACK
    assert pure.params[names.CALLBACK_FUNCTION].callback_func is np.sin
    assert pure.params[names.CALLBACK_BATCHING] == names.ONE_CALL_EACH
    with_effects = emitted(
        lambda u: io_callback(np.sin, u, u),
        lambda u: jax.debug.callback(print, u),
        lambda u: jax.debug.print("{}", u),
    )
    assert with_effects == names.CALLBACKS_WITH_EFFECTS


def test_incidental_parameters():
    calls = [
        last_equation(jax.jit(lambda u: u + 1).__call__),
        last_equation(jax.checkpoint(lambda u: u + 1)),
        last_equation(lambda u: lax.reduce(u, 0.0, lambda a, b: a + 2 * b, (0,))),
    ]
    assert {call.primitive.name for call in calls} == set(names.INCIDENTAL)
    assert all(names.INCIDENTAL[call.primitive.name] in call.params for call in calls)


def test_control_flow():
    branch = last_equation(lambda u: lax.cond(u[0] > 0, jnp.sin, jnp.cos, u))
    assert (branch.primitive.name, len(branch.params[names.COND_BRANCHES])) == (names.COND, 2)
    loop = last_equation(lambda u: lax.scan(lambda a, x: (a + x, a), 0.0, u, reverse=True))
    assert loop.primitive.name == names.SCAN
    assert (loop.params[names.SCAN_LENGTH], loop.params[names.SCAN_BACKWARDS]) == (3, True)
    assert len(loop.params[names.SCAN_BODY].invars) == 2
    loop = last_equation(lambda u: lax.while_loop(lambda x: x < 9, lambda x: x + u.sum(), 0.0))
    assert loop.primitive.name == names.WHILE
    assert [loop.params[name] for name in names.WHILE_CONST_COUNTS] == [0, 1]
    assert [len(loop.params[name].invars) for name in names.WHILE_PARTS] == [1, 2]


def test_operations_that_are_not_smooth():
    with_one = lambda *ops: [lambda u, op=op: op(u, 1.0) for op in ops]
    assert emitted(*with_one(lax.eq, lax.ne)) == names.EQUALITIES
    assert emitted(*with_one(lax.lt, lax.le, lax.gt, lax.ge), lax.sign) == names.COMPARISONS
    assert emitted(*with_one(lax.div, lax.rem)) == {names.QUOTIENT, names.REMAINDER}
    kinks = *with_one(lax.max, lax.min), lax.abs, lambda u: lax.clamp(0.0, u, 1.0)
    assert emitted(*kinks, jnp.max, jnp.min) == names.KINKS
    largest, least = lambda u: lax.argmax(u, 0, int), lambda u: lax.argmin(u, 0, int)
    assert emitted(largest, least) == names.PLACES_OF_EXTREMES
    assert emitted(largest, jnp.max) == names.LARGEST
    assert last_equation(largest).params[names.REDUCED_AXES] == (0,)
    for name, cast in (
        (names.CAST, lax.convert_element_type),
        (names.BITS, lax.bitcast_convert_type),
    ):
        found = last_equation(lambda u, cast=cast: cast(u, np.int64))
        assert (found.primitive.name, found.params[names.CAST_DTYPE]) == (name, np.int64)


def test_the_functions_of_smooth_pulses():
    exponentials, steps = (
        (lax.exp, lax.exp2, lax.expm1),
        (lax.tanh, lax.logistic, lax.erf, lax.erfc),
    )
    assert emitted(*exponentials, *steps, lax.cosh) == names.PULSES
    assert emitted(lax.stop_gradient) == {names.STOP_GRADIENT}


def test_the_order_of_a_derivative_is_seen():
    seen = []

    def f(x):
        seen.append(derivative_order(x))
        return x**3

    for derive in jax.jit, jax.grad, jax.jacfwd, jax.hessian, lambda f: jax.grad(jax.grad(f)):
        jax.vmap(derive(f))(U)
    assert seen == [0, 1, 1, 2, 2]
