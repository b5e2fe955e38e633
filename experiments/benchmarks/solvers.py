"""Each solver as a function from `rtol` to the states at the output times.

A maker returns one such function for each of the solver's settings that is worth trying.
"""

import contextlib
import math
import types
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxforms as jf
from experiments import problems
from experiments.problems import Case

Run = Callable[[float], Any]
Settings = dict[str, Run]

POINTS = 8, 12
MOST_STEPS = 1_000_000
PID_GAINS = {"I": {}, "PI": {"pcoeff": 0.3, "icoeff": 0.4}}


def ours(case: Case, t: np.ndarray, jit: bool = True, points: Any = POINTS) -> Settings:
    problem = case.problem()

    def values(points: int, u0: Any, rtol: Any) -> Any:
        own = problem if u0 is None else problem.replace(u0=u0)
        atol = rtol * case.atol_scale
        return jf.solve(own, rtol=rtol, atol=atol, points=points, t_eval=t, throw=False).u_eval

    wrap, u0 = (jax.jit, jnp.asarray(problem.u0)) if jit else (lambda f: f, None)
    return {f"{count} points": partial(wrap(partial(values, count)), u0) for count in points}


def diffrax_values(
    case: Case,
    t: np.ndarray,
    method: str,
    gains: str,
    clip: bool,
    u0: Any,
    rtol: Any,
    *args: Any,
    max_steps: int = 2**16,
) -> Any:
    import diffrax

    controller = diffrax.PIDController(rtol, rtol * case.atol_scale, **PID_GAINS[gains])
    if clip:  # step onto the output times, where the interpolant is of lower order than the steps
        controller = diffrax.ClipStepSizeController(controller, step_ts=t)
    term = diffrax.ODETerm(lambda t, y, args: jnp.asarray(case.equation(t, y, *args)))
    first_step = (t[1] - t[0]) / 100
    return diffrax.diffeqsolve(
        term,
        getattr(diffrax, method)(),
        *map(float, case.t_span),
        first_step,
        u0,
        args,
        saveat=diffrax.SaveAt(ts=t),
        stepsize_controller=controller,
        max_steps=max_steps,
        throw=False,
    ).ys


def diffrax_settings(method: str) -> list[tuple[str, bool]]:
    return (
        [("I", True), ("PI", True), ("PI", False)]
        if method == "Kvaerno5"
        else [("I", False), ("PI", False)]
    )


def diffrax(methods: tuple[str, ...], case: Case, t: np.ndarray) -> Settings:
    u0 = jnp.asarray(case.u0, float)
    return {
        f"{method}, {gains}" + ", clipped" * clip: partial(
            jax.jit(partial(diffrax_values, case, t, method, gains, clip)), u0
        )
        for method in methods
        for gains, clip in diffrax_settings(method)
    }


def plain(equation: Any) -> Any:
    """The same source, on `math` and NumPy in place of `jax.numpy`."""
    scalar = {name: getattr(math, name) for name in ("sin", "cos", "exp", "expm1", "sqrt")}
    arrays = {name: getattr(np, name) for name in ("arange", "concatenate", "eye", "full")}
    names = vars(problems) | scalar | arrays
    return types.FunctionType(equation.__code__, names, argdefs=equation.__defaults__)


def scipy(methods: tuple[str, ...], case: Case, t: np.ndarray) -> Settings:
    from scipy.integrate import odeint, solve_ivp

    source, u0 = plain(case.equation), np.array(case.u0, float)
    # Arithmetic on Python's floats is faster than on NumPy's scalars.
    f = source if case.equation in LOOPS else lambda t, y: source(t, y.tolist())

    def run(method: str, rtol: float) -> Any:
        tolerances = {"rtol": rtol, "atol": rtol * case.atol_scale}
        with warnings.catch_warnings(action="ignore"):
            if method == "odeint":
                return odeint(f, u0, t, tfirst=True, mxstep=MOST_STEPS, **tolerances)
            return np.transpose(solve_ivp(f, case.t_span, u0, method, t, **tolerances).y)

    return {method: partial(run, method) for method in methods}


def _pleiades_loops(t: Any, y: Any, dy: Any, p: Any) -> None:
    for i in range(7):
        dy[i], dy[7 + i], dy[14 + i], dy[21 + i] = y[14 + i], y[21 + i], 0.0, 0.0
        for j in range(7):
            if j != i:
                x, z = y[j] - y[i], y[7 + j] - y[7 + i]
                pull = (j + 1) / ((x * x + z * z) * math.sqrt(x * x + z * z))
                dy[14 + i] += pull * x
                dy[21 + i] += pull * z


def _brusselator_loops(t: Any, y: Any, dy: Any, p: Any) -> None:
    n = int(p[0]) // 2
    alpha = (n + 1) ** 2 / 50
    for i in range(n):
        u, v = y[i], y[n + i]
        beside_u = (y[i - 1] if i else 1.0) + (y[i + 1] if i < n - 1 else 1.0)
        beside_v = (y[n + i - 1] if i else 3.0) + (y[n + i + 1] if i < n - 1 else 3.0)
        dy[i] = 1 + u * u * v - 4 * u + alpha * (beside_u - 2 * u)
        dy[n + i] = 3 * u - u * u * v + alpha * (beside_v - 2 * v)


# Numba allocates for array expressions, so these equations are given to it as loops.
LOOPS = {problems.pleiades: _pleiades_loops, problems.brusselator: _brusselator_loops}


def numbalsoda(methods: tuple[str, ...], case: Case, t: np.ndarray) -> Settings:
    import numba
    import numbalsoda

    f, n = numba.njit(plain(case.equation), inline="always", error_model="numpy"), len(case.u0)

    def scalars(t: Any, y: Any, dy: Any, p: Any) -> None:
        for i, slope in enumerate(f(t, y)):
            dy[i] = slope

    compiled = numba.cfunc(numbalsoda.lsoda_sig, error_model="numpy")(
        LOOPS.get(case.equation, scalars)
    )
    u0, data = np.array(case.u0, float), np.array([n], float)

    def run(method: Any, rtol: float) -> Any:
        values, success = method(
            compiled.address, u0, t, data, rtol, rtol * case.atol_scale, MOST_STEPS
        )
        return values if success else values * np.nan

    return {method: partial(run, getattr(numbalsoda, method)) for method in methods}


def ida(case: Case, t: np.ndarray) -> Settings:
    from sksundae.ida import IDA

    g, u0 = plain(case.equation), np.array(case.u0, float)
    du0 = np.array(jf.solve(case.problem(), rtol=1e-12).derivative(t[0]))  # consistent, for free

    def residual(t: float, y: Any, dy: Any, out: Any) -> None:
        out[:] = g(t, y.tolist(), dy.tolist())

    def run(rtol: float) -> Any:
        solver = IDA(residual, rtol=rtol, atol=rtol * case.atol_scale, max_num_steps=MOST_STEPS)
        with contextlib.redirect_stdout(None):  # where it reports tolerances that it cannot meet
            return solver.solve(t, u0, du0).y

    return {"dense": run}
