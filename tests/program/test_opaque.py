"""The primitive with rules of its own, and the control flow of members, against plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose

from jaxforms._program.members import largest, when
from jaxforms._program.opaque import opaque


def product(in_turn):
    """a sin(b), of which JAX can only know the derivative through the rule."""

    def hidden(given):
        return lax.stop_gradient(given[0] * jnp.sin(given[1]))

    def rule(given, tangents):
        a, b = given
        slopes = {0: lambda: function(jnp.ones_like(a), b), 1: lambda: function(a, b + np.pi / 2)}
        return function(a, b), sum(slopes[i]() * tangent for i, tangent in tangents.items())

    def function(a, b):
        return opaque(hidden, rule, (a, b), jax.ShapeDtypeStruct((), float), in_turn)

    return function


def in_a_scan(f):
    return lambda a, b: lax.scan(lambda x, _: (f(a, x), None), b, length=2)[0]


ROW = np.array([0.3, 0.9, 1.4])
USES = {
    "jit": lambda f: jax.jit(f)(2.0, 0.5),
    "vmap of one": lambda f: jax.vmap(f, (None, 0))(2.0, ROW),
    "vmap of neither": lambda f: jax.vmap(lambda x: x * f(2.0, 0.5))(ROW),
    "vmap twice": lambda f: jax.vmap(jax.vmap(f, (0, None)), (1, 0))(np.outer([1, 2], ROW), ROW),
    "grad of vmap": lambda f: jax.grad(lambda b: jax.vmap(f, (None, 0))(2.0, b).sum())(ROW),
    "vmap of grad": lambda f: jax.vmap(jax.grad(f, (0, 1)))(ROW, ROW),
    "hessian of scan": lambda f: jax.hessian(in_a_scan(f), (0, 1))(2.0, 0.5),
    "grad twice of scan": lambda f: jax.grad(jax.grad(in_a_scan(f)))(2.0, 0.5),
}


@pytest.mark.parametrize("in_turn", [False, True])
@pytest.mark.parametrize("use", USES)
def test_it_transforms_like_the_plain_function(use, in_turn):
    assert_allclose(USES[use](product(in_turn)), USES[use](lambda a, b: a * jnp.sin(b)))


def test_largest_is_shared_by_all_members_at_any_depth():
    x = np.array([[1, 5], [7, 2]])
    assert jax.vmap(jax.vmap(largest, out_axes=None), out_axes=None)(x) == 7


def test_when_changes_only_the_members_concerned_and_else_does_no_work():
    calls = []

    def doubled(x):
        jax.debug.callback(lambda: calls.append(True))
        return 2 * x

    changed = jax.jit(jax.vmap(lambda x: when(x > 1, doubled, x)))
    assert_allclose(changed(ROW / 2), ROW / 2)
    jax.effects_barrier()
    assert not calls
    assert_allclose(changed(ROW), [0.3, 0.9, 2.8])
    jax.effects_barrier()
    assert calls
