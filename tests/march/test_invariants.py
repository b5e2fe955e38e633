"""Invariants are held, and false ones are reported."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxforms as jf
from tests.problems import NON_STIFF, rigid_body_invariants


@pytest.mark.parametrize("rtol", [1e-3, 1e-8])
def test_the_rigid_body_keeps_its_invariants(rtol):
    problem = NON_STIFF["rigid_body"].problem()
    sol = jf.solve(problem.replace(t_span=(0, 1e4), invariants=rigid_body_invariants), rtol=rtol)
    values = np.array(rigid_body_invariants(np.asarray(sol(sol.edges)).T))
    assert np.abs(values / values[:, :1] - 1).max() < 1e-11


@pytest.mark.slow
def test_invariants_take_new_values_after_a_jump():
    kick = jf.Jump(50, lambda t, u, du: (2 * u, 2 * du))
    energy = lambda u, du: u**2 + du**2
    problem = jf.SecondOrderODE(lambda t, u, du: -u, (0, 100), 1, 0, invariants=energy, jumps=kick)
    sol = jf.solve(problem, rtol=1e-3)
    assert_allclose(energy(sol.u_end, sol.du_end), 4, rtol=1e-12)


@pytest.mark.slow
def test_a_false_invariant_fails():
    with pytest.raises(jf.SolveError, match="not conserved"):
        jf.solve(jf.ODE(lambda t, u: -u, (0, 1), [1, 2], invariants=lambda u: u.sum()))
    energy = lambda x, v: x**2 + v**2
    damped = jf.SecondOrderODE(lambda t, x, v: -x - 1e-3 * v, (0, 1000), 1, 0, invariants=energy)
    assert jf.solve(damped, rtol=1e-3, throw=False).status == jf.Status.FALSE_INVARIANT
