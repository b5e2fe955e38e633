"""Buffers hold what they must, and a job that would not fit is refused."""

import re

import jax
import numpy as np
import pytest
from hypothesis import assume, given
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


@pytest.mark.slow
def test_more_output_times_do_not_fail_a_traced_solve():
    problem, t = jf.ODE(lambda t, u: -u, (0, 1), 1), np.linspace(0, 1, 10_000)
    sol = jax.jit(lambda: jf.solve(problem, t_eval=t, max_length=1 / 6000))()
    assert sol.stats["subdomains"] >= 6000
    assert_allclose(sol.u_eval, np.exp(-t))


def named_budgets(error):
    pairs = re.findall(r"(max_\w+) to at most ([\d,]+)", str(error))
    return {name: int(number.replace(",", "")) for name, number in pairs}


@given(DEMANDS, st.none() | st.integers(1, 10**8), st.none() | st.integers(1, 10**8))
def test_the_budgets_that_a_refusal_names_fit_with_a_derivative(demand, subdomains, events):
    def trace_and_differentiate(max_subdomains, max_events):
        for taped in False, True:
            capacity.for_trace(demand, Limits(max_subdomains, max_events), taped)

    assume(
        demand.stops + 2 * (demand.switches or 0)
        < capacity.MOST_FLOATS // (demand.row_floats + demand.tape_floats)
    )
    budgets = {"max_subdomains": subdomains, "max_events": events}
    try:
        trace_and_differentiate(**budgets)
    except ValueError as error:
        trace_and_differentiate(**budgets | named_budgets(error))


@pytest.mark.parametrize(
    ("options", "has_event", "name"),
    [
        ({"t_eval": [1.0]}, False, "max_subdomains"),
        pytest.param({}, False, "max_subdomains", marks=pytest.mark.slow),
        pytest.param({"subdomains": 10}, True, "max_events", marks=pytest.mark.slow),
    ],
)
def test_a_gradient_too_large_for_memory_is_refused_with_a_remedy_that_works(
    options, has_event, name
):
    events = jf.Event(lambda t, u: u[0] - 0.5, terminal=True) if has_event else ()

    def end(k, budgets):
        problem = jf.ODE(lambda t, u: -k * u, (0, 1), np.ones(100_000), events=events)
        return jf.solve(problem, **options, **budgets).u_end.sum()

    with pytest.raises(ValueError, match=f"4 GB: set {name} to at most") as caught:
        jax.eval_shape(jax.grad(lambda k: end(k, {})), 1.0)
    assert jax.eval_shape(jax.grad(lambda k: end(k, named_budgets(caught.value))), 1.0).shape == ()
