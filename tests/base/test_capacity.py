"""Buffers hold what they must, and a job that would not fit is refused."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxforms as jf
from jaxforms._base import capacity
from jaxforms._base.capacity import Demand, Limits

DEMANDS = st.builds(
    Demand,
    row_floats=st.integers(10, 10**7),
    tape_floats=st.integers(10, 10**6),
    crossing_floats=st.integers(4, 10**6),
    events=st.integers(0, 3),
    stops=st.integers(1, 10**4),
    switches=st.none() | st.integers(0, 10**4),
    outputs=st.none() | st.integers(0, 10**6),
    adaptive=st.booleans(),
)


@given(DEMANDS, st.none() | st.integers(1, 10**8), st.booleans())
def test_traced_buffers_stay_within_the_limit(demand, subdomains, taped):
    try:
        sizes = capacity.for_trace(demand, Limits(subdomains=subdomains), taped)
    except ValueError as error:
        assert "4 GB" in str(error)
    else:
        assert sizes.rows * (demand.row_floats + taped * demand.tape_floats) <= capacity.MOST_FLOATS


@given(DEMANDS, st.integers(1, 4096))
def test_a_chunk_has_room_to_go_on(demand, members):
    sizes = capacity.for_chunk(demand, members)
    assert sizes.rows >= 2
    assert sizes.spare_crossings >= capacity.SUBDOMAIN_CROSSINGS + demand.events - 1


def test_more_output_times_do_not_fail_a_traced_solve():
    problem, t = jf.ODE(lambda t, u: -u, (0, 1), 1), np.linspace(0, 1, 10_000)
    sol = jax.jit(lambda: jf.solve(problem, t_eval=t, max_length=1 / 6000))()
    assert sol.stats["subdomains"] >= 6000
    assert_allclose(sol.u_eval, np.exp(-t))


def test_a_gradient_too_large_for_memory_is_refused_with_a_remedy_that_works():
    def end(k, budget):
        problem = jf.ODE(lambda t, u: -k * u, (0, 1), np.ones(100_000))
        return jf.solve(problem, t_eval=[1.0], max_subdomains=budget).u_eval.sum()

    with pytest.raises(ValueError, match=r"4 GB: set max_subdomains to at most \d+,") as caught:
        jax.eval_shape(jax.grad(lambda k: end(k, None)), 1.0)
    budget = int(str(caught.value).split("at most ")[1].split(",")[0])
    assert jax.eval_shape(jax.grad(lambda k: end(k, budget)), 1.0).shape == ()
