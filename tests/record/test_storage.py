"""Saving and loading."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxforms as jf

FIXTURES = Path(__file__).parent / "fixtures"
T = np.linspace(0, 2, 7)


class State(NamedTuple):
    wave: object
    rest: object


def f(t, u):
    return State(1j * u.wave, {"$a<b$": -u.rest["$a<b$"]})


PROBLEM = jf.ODE(f, (0, 2), State(1, {"$a<b$": [1, 2]}), events=jf.Event(lambda t, u: u.wave.real))


@pytest.fixture(scope="module")
def sol():
    return jf.solve(PROBLEM)


def check(sol):
    assert_allclose(sol(T).wave, np.exp(1j * T))
    assert_allclose(sol.derivative(T).rest["$a<b$"], -np.exp(-T)[:, None] * [1, 2])
    assert_allclose(sol.t_events[0], [np.pi / 2])
    assert sol.status == jf.Status.SUCCESS


def test_a_round_trip(sol, tmp_path):
    sol.save(tmp_path / "as typed")
    loaded = jf.load(str(tmp_path / "as typed"))
    check(loaded)
    assert_array_equal(loaded(T).wave, sol(T).wave)
    assert_array_equal(loaded.weights.rho, sol.weights.rho)
    assert loaded.stats == sol.stats


def test_files_of_format_version_1():
    check(jf.load(FIXTURES / "solution-v1.npz"))
    grid = jf.load(FIXTURES / "sweep-v1.npz")  # u' = -k u from 1, by Levenberg-Marquardt
    assert {name: x.tolist() for name, x in grid.axes.items()} == {
        "order": [3, 4],
        "args.0": [1, 2],
    }
    assert_allclose(grid(T)[1], np.exp(-np.outer([1, 2], T)), atol=1e-5)
    assert grid[0, 1].weights.rho.shape == (4, 1, 3, 5)


@pytest.mark.slow
def test_a_sweep_with_output_times_round_trip(tmp_path):
    problem = jf.ODE(lambda t, u: u**2, (0, 2), 1)
    grid = jf.sweep(problem, {"u0": [-1, 1]}, t_eval=T)
    grid.save(tmp_path / "grid.npz")
    loaded = jf.load(tmp_path / "grid.npz")
    assert_array_equal(loaded.u_eval, grid.u_eval)
    assert loaded[1].message == grid[1].message
    assert loaded.success.tolist() == [True, False]


def test_a_failed_write_keeps_the_old_file(sol, tmp_path, monkeypatch):
    (tmp_path / "a.npz").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", lambda _: os.write(-1, b""))
    with pytest.raises(OSError, match="cannot write"):
        sol.save(tmp_path / "a.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_damaged_foreign_and_newer_files(tmp_path):
    good, path = FIXTURES / "solution-v1.npz", tmp_path / "bad.npz"
    arrays, data = dict(np.load(good)), good.read_bytes()
    newer = json.dumps(json.loads(arrays["header"].tobytes()) | {"version": 99}).encode()

    def refused(message):
        with pytest.raises(ValueError, match=message):
            jf.load(path)

    for damaged in b"", data[: len(data) // 2], data[:200] + bytes(8 * [7]) + data[208:]:
        path.write_bytes(damaged)
        refused("damaged")
    for changed, message in [
        ({"x": np.ones(2)}, "not a jaxforms file"),
        ({"header": np.array([{}])}, "not a jaxforms file"),
        (arrays | {"header": np.frombuffer(newer, np.uint8)}, "newer"),
        (arrays | {"rows": arrays["rows"][:1]}, "damaged"),
    ]:
        np.savez(path, **changed)
        refused(message)


def test_a_subclass_of_newton(tmp_path):
    class Own(jf.Newton):
        pass

    jf.solve(jf.ODE(lambda t, u: -u, (0, 2), 1), trainer=Own()).save(tmp_path / "own.npz")
    assert_allclose(jf.load(tmp_path / "own.npz")(T), np.exp(-T))
