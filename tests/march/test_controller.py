"""The choice of lengths, for errors that follow a known law."""

from itertools import pairwise

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxforms._march import controller
from jaxforms._problem.tolerance import Tolerance
from jaxforms._trainers.base import Verdict

ORDER = 9
adapt, fit_length = jax.jit(controller.adapt), jax.jit(controller.fit_length)


def verdict(error, converged=True, growth=np.inf):
    return Verdict(
        done=True, finite=True, converged=converged, error=error, error_order=ORDER, growth=growth
    )


def trials(first, longest, count):
    """The length and the error of each trial, where `longest(t)` just meets the tolerance."""
    control, t = controller.Control.starting_with(np.float64(first)), 0.0
    for _ in range(count):
        length = float(control.length)
        error = (length / longest(t)) ** ORDER
        control = adapt(control, length, verdict(error), error <= 1, False)
        t += length * (error <= 1)
        yield length, error


@given(st.floats(-6, 6))
def test_it_settles_just_under_the_longest_length(first):
    lengths, errors = np.array(list(trials(10**first, lambda t: 1.0, 20))).T
    assert_allclose(lengths[-5:], lengths[-1])
    assert 0.8 < lengths[-1] < 1
    assert np.sum(errors > 1) <= max(first, 0) + 2


def test_it_foresees_errors_that_keep_rising():
    # Towards a pole each subdomain must be a quarter shorter, more than the safety margin allows.
    _, errors = np.array(list(trials(0.2, lambda t: 0.3 * (1 - t), 60))).T
    assert np.sum(errors > 1) <= 2


@given(st.floats(1.0001) | st.just(np.nan), st.booleans(), st.floats(0.01, 100))
def test_a_rejected_trial_is_retried_shorter(error, converged, growth):
    control = controller.Control.starting_with(np.float64(2))
    new = adapt(control, 2.0, verdict(error, converged, growth), False, False)
    assert 0.2 <= new.length < 2
    assert new.failures == 1


def test_a_subdomain_that_a_stop_cut_short_keeps_the_length():
    control = controller.Control.starting_with(np.float64(1))
    assert adapt(control, 1e-6, verdict(1e-6**ORDER), True, False).length == 1


@given(st.floats(0.01, 20), st.floats(0.01, 20) | st.just(np.inf))
def test_the_way_to_a_stop_leaves_no_sliver(proposed, max_length):
    edges, aimed = [0.0], False
    while not aimed:
        length, aimed = fit_length(proposed, 1 - edges[-1], max_length)
        edges.append(edges[-1] + float(length))
    lengths, usual = [b - a for a, b in pairwise(edges)], min(proposed, max_length, 1)
    assert_allclose(edges[-1], 1)
    assert 0.499 * usual <= min(lengths) <= max(lengths) <= 1.000001 * min(1.05 * usual, max_length)


@given(st.floats(-12, 12), st.floats(-12, 12))
def test_the_first_length_does_not_depend_on_units(time, unit):
    def first(time, unit):
        u, du = np.array([unit, 2.0]), np.array([-30 * unit, 1.0]) / time
        tolerance = Tolerance(rtol=1e-8, atol=np.zeros(2))
        unstarted = controller.Control.starting_with(np.inf)
        return controller.first_length(u, du, tolerance, 10 * time, 0.0, unstarted, False) / time

    assert_allclose([first(1.0, 1.0), first(10**time, 10**unit)], 0.5 / 30)
