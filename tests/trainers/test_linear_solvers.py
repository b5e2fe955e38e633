"""Each linear solver against `numpy.linalg.solve`."""

from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxforms._trainers.newton.linear import InlineInverse, LapackLU

SHIFTS = np.array([0.2 + 0j, 0.1 + 0.05j, 0.03 + 0.09j])
SOLVERS = pytest.mark.parametrize("kind", [InlineInverse, LapackLU])


@cache
def compiled(kind):
    """The solution for `z`, and the transposed solve applied to `z`."""

    def both(M, hJ, z):
        factors = kind().factorise(M, hJ, SHIFTS)
        solve = lambda z: kind().solve(factors, z)
        return solve(z), jax.linear_transpose(solve, z)(z)[0]

    return jax.jit(both)


def by_numpy(matrices, z):
    right = (z[..., : len(SHIFTS)] + 1j * z[..., len(SHIFTS) :]).T
    x = np.linalg.solve(matrices, right).T
    return np.concatenate([x.real, x.imag], -1)


def check(kind, M, hJ, generator):
    z, matrices = generator.normal(size=(2, len(M), 6)), M + SHIFTS[:, None, None] * hJ
    expected = by_numpy(matrices, z), by_numpy(matrices.conj().swapaxes(1, 2), z)
    rounding = 1e-13 * np.linalg.cond(matrices).max() * np.abs(expected).max()
    assert_allclose(compiled(kind)(M, hJ, z), expected, rtol=0, atol=rounding)


@SOLVERS
@given(st.sampled_from([1, 7]), st.floats(-3, 6), st.integers(0, 2**32))
def test_from_mild_to_stiff(kind, states, stiffness, seed):
    generator = np.random.default_rng(seed)
    check(kind, np.eye(states), 10**stiffness * generator.normal(size=(states, states)), generator)


@SOLVERS
@given(st.integers(0, 7), st.integers(0, 2**32))
def test_a_singular_mass_matrix(kind, rank, seed):
    generator = np.random.default_rng(seed)
    M = generator.normal(size=(7, rank)) @ generator.normal(size=(rank, 7))
    check(kind, M, generator.normal(size=(7, 7)), generator)


@SOLVERS
@given(st.permutations(range(7)))
def test_rows_that_must_be_exchanged(kind, order):
    generator = np.random.default_rng(0)
    check(kind, np.eye(7)[order], 1e-14 * generator.normal(size=(7, 7)), generator)


@SOLVERS
def test_a_singular_system_gives_no_finite_answer(kind):
    x, _ = compiled(kind)(np.zeros((7, 7)), np.diag(np.arange(7.0)), np.ones((2, 7, 6)))
    assert not np.isfinite(x).all()
