"""The time of everything else that users call, cold and warm."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxforms as jf
from experiments.benchmarks.timing import best_time, once
from experiments.problems import CASES, forced, forced_exact, rigid_body_invariants


def calls(out: Path, many: int) -> dict[str, Callable[[], Any]]:
    problem, path = jf.ODE(forced, (0, 15), -1), out / "width.npz"
    times, starts = np.random.default_rng(0).uniform(0, 15, 10 * many), np.linspace(-1, 1, many)
    jitted = jax.jit(lambda u0: jf.solve(problem.replace(u0=u0)).u_end)
    gradient = jax.jit(jax.grad(jitted))
    crossing = problem.replace(events=jf.Event(lambda t, u: u))
    bounce = jf.Event(lambda t, h, v: h, direction=-1, reset=lambda t, h, v: (h, -v))
    ball = jf.SecondOrderODE(lambda t, h, v: -2.0, (0, 2000), 1, 0, events=bounce)
    top = CASES["rigid_body"].problem().replace(t_span=(0, 1e4), invariants=rigid_body_invariants)
    decay = jf.ODE(lambda t, u: -u, (0, 1), 1)
    kept: dict[str, Any] = {}
    return {
        "build Eq. 19": lambda: jf.ODE(forced, (0, 15), -1),
        "solve, eager": lambda: kept.update(sol=jf.solve(problem)),
        "solve, jit": lambda: jitted(-1.0),
        "gradient, jit": lambda: gradient(-1.0),
        "gradient, eager": lambda: jax.grad(lambda u0: jf.solve(problem.replace(u0=u0)).u_end)(
            -1.0
        ),
        "sol(t), one time": lambda: kept["sol"](7.3),
        f"sol(t), {len(times):,} times": lambda: kept["sol"](times),
        f"t_eval, {len(times):,} times": lambda: jf.solve(problem, t_eval=times).u_eval,
        "estimate_error": lambda: jf.estimate_error(problem, kept["sol"], times[:100]),
        "save": lambda: kept["sol"].save(path),
        "load": lambda: jf.load(path),
        "Eq. 19 with its zeros": lambda: jf.solve(crossing).t_events,
        "1,000 bounces": lambda: jf.solve(ball).t_events,
        "rigid body to t = 10,000": lambda: jf.solve(top),
        "Levenberg-Marquardt, 100 subdomains": lambda: jf.solve(
            problem, trainer=jf.LevenbergMarquardt(), subdomains=100
        ),
        f"sweep of {many:,} decays": lambda: kept.update(
            grid=jf.sweep(decay, {"u0": starts}, progress=False)
        ),
        "that grid at 10 times": lambda: kept["grid"](np.linspace(0, 1, 10)),
    }


def against_adam() -> dict[str, float]:
    """The time to a mean error of 1e-10 by default, and to 1e-4 with Adam at its best budget."""
    problem, t = jf.ODE(forced, (0, 15), -1), np.linspace(0, 15, 2000)

    def quickest(goal: float, candidates: list[dict[str, Any]]) -> float:
        runs = [
            lambda options=options: jf.solve(problem, progress=False, **options)
            for options in candidates
        ]
        return best_time(
            next(run for run in runs if np.abs(run()(t) - forced_exact(t)).mean() <= goal), least=2
        )

    budgets = [
        (n, e, rate)
        for n in (100, 200, 400)
        for e in (500, 1000, 2000, 4000, 8000)
        for rate in (1e-3, 1e-2)
    ]
    budgets.sort(key=lambda budget: budget[0] * budget[1])
    adam = quickest(
        1e-4,
        [{"subdomains": n, "trainer": jf.Adam(e, learning_rate=rate)} for n, e, rate in budgets],
    )
    default = quickest(1e-10, [{"rtol": 1e-10}])
    return {"adam_s": adam, "default_s": default, "ratio": adam / default}


def run(quick: bool, out: Path) -> dict[str, Any]:
    numbers: dict[str, Any] = {
        name: {"first_s": once(call)[0], "warm_s": best_time(call, least=2)}
        for name, call in calls(out, 1000 if quick else 100_000).items()
    }
    return numbers if quick else numbers | {"against Adam": against_adam()}
