"""Bad options are refused with their cause."""

import inspect

import pytest

import jaxforms as jf
from jaxforms._march.options import OPTION_NAMES

PROBLEM = jf.ODE(lambda t, u: -u, (0, 1), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"rtoll": 1e-3}, "did you mean 'rtol'"),
        (lambda: {"rtol": 1e-16}, "precision"),
        (lambda: {"atol": -1}, "negative"),
        (lambda: {"atol": [1, 2]}, "shape"),
        (lambda: {"form": jf.Form(order=0)}, "order must be at least 1"),
        (lambda: {"form": "tsm"}, "form must be"),
        (lambda: {"points": 1}, "points must be at least 2"),
        (lambda: {"subdomains": [0, 0.7, 0.3, 1]}, "sorted"),
        (lambda: {"subdomains": [0, 0.5]}, "end with t_span"),
        (lambda: {"subdomains": 2, "max_length": 1}, "leave out either"),
        (lambda: {"t_eval": [2]}, "outside the span"),
        (lambda: {"trainer": jf.Adam(10)}, "either `subdomains`"),
        (lambda: {"trainer": jf.Adam}, "trainer must be"),
        (lambda: {"trainer": jf.Adam(10, batch="mini")}, "'full', 'single'"),
        (lambda: {"init": jf.Constant(0)}, "no initial weights"),
        (lambda: {"form": jf.Form("mtsm")}, "mTSM"),
        (lambda: {"form": jf.Form(local_time=False)}, "local time"),
        (lambda: {"form": jf.Form(order=1, hidden=2), "points": 8}, "fewer than the 8 points"),
        (lambda: {"subdomains": 10**9}, "at most"),
        (lambda: {"max_events": 0}, "max_events must be at least 1"),
        (lambda: {"throw": "no"}, "throw must be one of"),
    ],
)
@pytest.mark.parametrize(
    "call", [jf.solve, lambda p, **options: jf.sweep(p, {"u0": [1]}, **options)]
)
def test_solve_and_sweep_refuse_alike(call, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(PROBLEM, **options())


def test_every_option_shows_in_the_help_of_solve():
    assert list(inspect.signature(jf.solve).parameters) == ["problem", *OPTION_NAMES]
    headings = [line for line in inspect.getdoc(jf.solve).splitlines() if not line.startswith(" ")]
    assert set(OPTION_NAMES) <= {name for line in headings for name in line.split(", ")}


def test_none_is_not_taken_for_a_choice_of_throw():
    with pytest.raises(ValueError, match="throw must be one of False, True; got None"):
        jf.solve(jf.ODE(lambda t, u: -u, (0, 1), 1), throw=None)
