"""Switched models against diffrax and SciPy, which alone are told the switching times."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxforms as jf
from experiments.benchmarks.solvers import MOST_STEPS, PID_GAINS, Run, Settings
from experiments.benchmarks.timing import best_time, geometric_mean, side_by_side

TARGET = 1e-8
RTOLS = 10.0 ** -np.arange(3, 13.1, 0.5)
OUTPUTS = 100
ROUNDS = 20  # so many, since a busy spell of a second can change a time by half
HOURS = np.arange(8761.0)
WEATHER = 10 - 8 * np.cos(HOURS * np.pi / 4380) + np.random.default_rng(0).normal(0, 2, HOURS.size)


class Model(NamedTuple):
    """u' = smooth(t, u, m), where m is what the switch gives and is constant between switches."""

    smooth: Callable[..., list[Any]]  # (t, u, m, the namespace of arrays)
    switch: Callable[[Any, Any], Any]  # m as a modeller writes it
    end: float
    u0: list[float]


def dosing(t: Any, u: Any, rate: Any, xp: Any) -> list[Any]:
    exchange = 0.3 * u[0] - 0.1 * u[1]
    return [10 * rate - 2 * u[0] / (5 + u[0]) - exchange, exchange]


def building(t: Any, u: Any, outside: Any, xp: Any) -> list[Any]:
    return [0.2 * (outside - u[0]) + 0.5 * (u[1] - u[0]) + 1, 0.05 * (u[0] - u[1])]


def thermostat(t: Any, u: Any, heats: Any, xp: Any) -> list[Any]:
    radiator, room, sensor = u[0], u[1], u[2]
    outside = 8 + 4 * xp.sin(t * np.pi / 12)
    warming = 0.3 * (radiator - room) + 0.5 * (outside - room)
    return [100 * heats - 2 * (radiator - room), warming, 4 * (room - sensor)]


def friction(t: Any, u: Any, sign: Any, xp: Any) -> list[Any]:
    return [u[1], xp.sin(0.3 * t) - u[0] - 0.4 * sign]


MODELS = {
    "dosing": Model(dosing, lambda t, u: jnp.where(t % 24 < 1, 1.0, 0.0), 24 * 90, [0, 0]),
    "hourly measurements": Model(
        building, lambda t, u: jnp.interp(t, HOURS, WEATHER), 8760, [15, 15]
    ),
    "thermostat": Model(thermostat, lambda t, u: jnp.where(u[2] < 20, 1.0, 0.0), 240, [15, 15, 15]),
    "friction": Model(friction, lambda t, u: jnp.sign(u[1]), 500, [0, 1]),
}


def problem_of(model: Model) -> jf.ODE:
    f = lambda t, u: model.smooth(t, u, model.switch(t, u), jnp)
    return jf.ODE(f, (0, model.end), model.u0)


class Told(NamedTuple):
    """What the peers are told: the edges of the pieces, and m on each."""

    edges: np.ndarray
    values: np.ndarray


def told_of(model: Model) -> Told:
    if model.smooth is building:
        return Told(HOURS[model.end >= HOURS], WEATHER)
    sol = jf.solve(problem_of(model), rtol=1e-13)
    middles = (sol.edges[1:] + sol.edges[:-1]) / 2
    u = sol(middles)
    values = np.asarray(jax.vmap(model.switch)(middles, np.where(np.abs(u) < 1e-12, 0, u)))
    changes = np.append(True, np.diff(values) != 0)
    return Told(np.append(sol.edges[:-1][changes], model.end), values[changes])


def on_piece(model: Model, told: Told, xp: Any, t: Any, u: Any, k: Any) -> list[Any]:
    """The smooth equation of piece k. A body that sticks is told to stay."""
    m = xp.asarray(told.values)[k]
    if model.smooth is building:
        m += (t - k) * (xp.asarray(told.values)[k + 1] - m)
    slope = model.smooth(t, u, m, xp)
    return [x * m**2 for x in slope] if model.smooth is friction else slope


def ours(model: Model, t: np.ndarray) -> Settings:
    problem = problem_of(model)

    def values(u0: Any, rtol: Any) -> Any:
        return jf.solve(problem.replace(u0=u0), rtol=rtol, atol=rtol, t_eval=t).u_eval

    return {"jit": partial(jax.jit(values), jnp.asarray(problem.u0))}


def diffrax(model: Model, told: Told, t: np.ndarray, quick: bool) -> Settings:
    import diffrax

    def f(t: Any, u: Any, _: None) -> Any:
        if model.smooth is dosing:
            return jnp.stack(dosing(t, u, model.switch(t, u), jnp))
        k = t.astype(int) if model.smooth is building else jnp.searchsorted(told.edges[1:-1], t)
        return jnp.stack(on_piece(model, told, jnp, t, u, k))

    def values(method: str, gains: str, u0: Any, rtol: Any) -> Any:
        # Measurements make only kinks, across which diffrax may keep its last slope.
        times = {"step_ts" if model.smooth is building else "jump_ts": told.edges[1:-1]}
        controller = diffrax.PIDController(rtol, rtol, **PID_GAINS[gains])
        return diffrax.diffeqsolve(
            diffrax.ODETerm(f),
            getattr(diffrax, method)(),
            0.0,
            float(model.end),
            0.1,
            u0,
            saveat=diffrax.SaveAt(ts=t),
            stepsize_controller=diffrax.ClipStepSizeController(controller, **times),
            max_steps=MOST_STEPS,
            throw=False,
        ).ys

    settings = [(method, gains) for method in ("Tsit5", "Dopri8") for gains in PID_GAINS]
    return {
        ", ".join(own): partial(jax.jit(partial(values, *own)), jnp.asarray(model.u0, float))
        for own in settings[: 1 if quick else None]
    }


def scipy(model: Model, told: Told, t: np.ndarray) -> Settings:
    """`odeint` piece by piece, which is several times faster here than `solve_ivp`."""
    from scipy.integrate import odeint

    f = lambda t, u, k: on_piece(model, told, np, t, u.tolist(), k)
    inner = np.split(t, np.searchsorted(t, told.edges[1:-1]))

    def run(rtol: float) -> Any:
        u, rows = model.u0, []
        with warnings.catch_warnings(action="ignore"):
            for k, own in enumerate(inner):
                times = [told.edges[k], *own, told.edges[k + 1]]
                found = odeint(
                    f, u, times, (k,), tfirst=True, rtol=rtol, atol=rtol, mxstep=MOST_STEPS
                )
                u, rows = found[-1], [*rows, *found[1:-1]]
        return np.array(rows)

    return {"odeint": run}


def at_target(settings: Settings, truth: np.ndarray) -> Callable[[], Any]:
    """The quickest of the settings, each at the loosest tolerance that meets the target."""

    def meets(run: Run, rtol: float) -> bool:
        return np.max(np.abs(run(rtol) - truth) / (1 + np.abs(truth))) <= TARGET

    loosest = {run: next((x for x in RTOLS if meets(run, x)), None) for run in settings.values()}
    return min((partial(run, x) for run, x in loosest.items() if x), key=best_time)


def compare(model: Model, quick: bool) -> dict[str, float]:
    told, t = told_of(model), np.linspace(0, model.end, OUTPUTS + 2)[1:-1]
    solvers = {
        "ours": ours(model, t),
        "diffrax": diffrax(model, told, t, quick),
        "scipy": scipy(model, told, t),
    }
    truth = solvers["scipy"]["odeint"](RTOLS[-1])
    runs = {name: at_target(own, truth) for name, own in solvers.items()}
    seconds = side_by_side(runs, 1 if quick else ROUNDS)
    return seconds | {"switches": len(told.edges) - 2}


def growth(counts: list[int]) -> dict[str, dict[int, float]]:
    """Eager seconds for so many switches, which are found or are given as breakpoints."""
    pulses = lambda t, u: jnp.where(t % 2 < 1, 1, 0) - 0.1 * u

    def seconds(count: int, **given: Any) -> float:
        problem = jf.ODE(given.pop("f"), (0, count), 0, **given)
        jf.solve(problem, t_eval=[count], progress=False)
        return best_time(lambda: jf.solve(problem, t_eval=[count], progress=False).u_eval, least=1)

    decay = lambda t, u: 1 - 0.1 * u
    return {
        "found": {n: seconds(n, f=pulses) for n in counts},
        "breakpoints": {n: seconds(n, f=decay, breakpoints=np.arange(n)) for n in counts},
    }


def run(quick: bool, out: Path) -> dict[str, Any]:
    models = {"friction": MODELS["friction"]._replace(end=30)} if quick else MODELS
    rows = {name: compare(model, quick) for name, model in models.items()}
    ratios = {
        peer: geometric_mean(row[peer] / row["ours"] for row in rows.values())
        for peer in ("diffrax", "scipy")
    }
    counts = [100] if quick else [10**4, 10**5, 10**6]
    return {"seconds": rows, "ratios": ratios, "growth": growth(counts)}
