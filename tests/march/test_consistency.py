"""The start of an implicit problem, on random systems whose answer is known by construction."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxforms as jf
from jaxforms._base.status import RUNNING
from jaxforms._march.algebraic import index_of
from jaxforms._march.consistency import Point, make_consistent
from jaxforms._problem.problem import system_of

SEEDS = st.integers(0, 2**32)


def rotation(generator, size):
    return np.linalg.qr(generator.normal(size=(size, size)))[0]


def mixed(t, u, du, rows, target):
    """x' = z - x and z + z^3 = target x, for u = (x, z), in equations that are mixed by `rows`."""
    (x, z), (dx, _) = u.reshape(2, 2), du.reshape(2, 2)
    return rows @ jnp.concatenate([dx + x - z, z + z**3 - target * x])


PROBLEM = jf.ImplicitODE(mixed, (0, 1), np.ones(4), (np.eye(4), np.ones(2)))


@jax.jit
def start(u, args):
    system = system_of(PROBLEM.replace(args=args))
    return make_consistent(system, jnp.zeros(()), Point(u=u, du=jnp.zeros(4)), jnp.ones(()))


@given(SEEDS, st.floats(-2, 3))
def test_only_the_algebraic_part_moves(seed, distance):
    generator = np.random.default_rng(seed)
    x, z = generator.uniform(0.5, 2, 2), generator.normal(size=2)
    rows = 10 ** generator.uniform(-6, 6, (4, 1)) * rotation(generator, 4)
    guess = np.concatenate([x, z + 10**distance * generator.normal(size=2)])
    (u, du), status = start(guess, (rows, (z + z**3) / x))
    assert status == RUNNING
    assert_allclose([*u, *du[:2]], [*x, *z, *(z - x)], atol=1e-11)


@pytest.mark.parametrize("index", [0, 1, 2, 3])
@given(seed=SEEDS)
def test_the_index_of_a_pencil_in_disguise(index, seed):
    # In Weierstrass's form, M is the identity beside a nilpotent block of the size of the index.
    generator, M, J = np.random.default_rng(seed), np.eye(5), np.eye(5)
    M[:index, :index] = np.eye(index, k=1)
    J[index:, index:] = generator.normal(size=(5 - index, 5 - index))
    rows, columns = (
        np.diag(10 ** generator.uniform(-2, 2, 5))[generator.permutation(5)] for _ in range(2)
    )
    assert jax.jit(index_of)(rows @ M @ columns, rows @ J @ columns) == index
