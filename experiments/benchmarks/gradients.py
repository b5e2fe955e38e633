"""Value and gradient: its cost in solves, and against diffrax on stiff problems."""

from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxforms as jf
from experiments.benchmarks.precision import GOAL, TOLERANCES, output_times
from experiments.benchmarks.solvers import diffrax_values
from experiments.benchmarks.timing import geometric_mean, once, side_by_side
from experiments.problems import CASES, Case, robertson

STIFF = "robertson", "e5", "enzyme", "hires", "prothero_robinson"


def in_solves(f: Any, t_span: Any, u0: Any, p: Any, room: int | None = None) -> dict[str, float]:
    t = np.linspace(*t_span, 20)

    def loss(p: Any) -> Any:
        return jnp.sum(
            jf.solve(jf.ODE(f, t_span, u0, (p,)), t_eval=t, max_subdomains=room).u_eval ** 2
        )

    p = jax.tree.map(jnp.asarray, p)
    runs = {
        "value": partial(jax.jit(loss), p),
        "both": partial(jax.jit(jax.value_and_grad(loss)), p),
    }
    first = {f"{name}_first_s": once(run)[0] for name, run in runs.items()}
    times = side_by_side(runs)
    return {"value_s": times["value"], "solves": times["both"] / times["value"]} | first


def neural(width: int) -> tuple[Any, ...]:
    """A damped oscillator with a network of 5 x `width` weights added to it."""

    def f(t: Any, u: Any, w: Any) -> Any:
        return jnp.array([u[1], -u[0] - 0.1 * u[1]]) + w[2] @ jnp.tanh(w[0] @ u + w[1]) / width**0.5

    normal = np.random.default_rng(0).normal
    return (
        f,
        (0, 20),
        [1, 0],
        (normal(size=(width, 2)), normal(size=width), normal(size=(2, width))),
    )


def against_diffrax(case: Case) -> dict[str, float]:
    """The gradient in a factor on each equation, with it and the value right to 1e-8."""
    t, u0, p = output_times(case), jnp.asarray(case.u0, float), jnp.ones(len(case.u0))
    f = lambda t, y, p: p.mean() * jnp.asarray(case.equation(t, y * p)) / p
    scaled, size = case._replace(equation=f), np.abs(jf.solve(case.problem())(t)).max(0)

    def ours(p: Any, rtol: Any) -> Any:
        problem = jf.ODE(f, case.t_span, u0, (p,))
        return jf.solve(problem, rtol=rtol, atol=rtol * case.atol_scale, t_eval=t).u_eval

    def theirs(p: Any, rtol: Any) -> Any:
        return diffrax_values(scaled, t, "Kvaerno5", "PI", True, u0, rtol, p, max_steps=4096)

    def flat(values: Any) -> Any:
        loss = lambda p, rtol: jnp.mean((values(p, rtol) / size) ** 2)
        return jax.jit(lambda p, rtol: jnp.append(*jax.value_and_grad(loss)(p, rtol)))

    functions = {"ours": flat(ours), "diffrax": flat(theirs)}
    first = {f"{name}_first_s": once(partial(run, p, 1e-4))[0] for name, run in functions.items()}
    truth, runs = functions["ours"](p, 1e-12), {}
    for name, function in functions.items():
        errors = {}
        for rtol in map(float, TOLERANCES[8::2]):
            error = abs(function(p, rtol) - truth).max() / abs(truth).max()
            errors[rtol] = float(np.nan_to_num(error, nan=np.inf))
            if error <= GOAL:
                break
        # A solver that never reaches the goal is timed at its most accurate tolerance.
        best = min(errors, key=errors.__getitem__)
        runs[name], first[f"{name}_error"] = partial(function, p, best), errors[best]
    times = side_by_side(runs)
    return (
        {f"{k}_s": time for k, time in times.items()}
        | {"ratio": times["diffrax"] / times["ours"]}
        | first
    )


def run(quick: bool, out: Path) -> dict[str, Any]:
    predators = lambda t, y, p: [p[0] * y[0] - p[1] * y[0] * y[1], y[0] * y[1] - p[2] * y[1]]
    models = {
        "Robertson, 3 parameters": (robertson, (0, 1e5), [1, 0, 0], np.array([0.04, 1e4, 3e7])),
        "Lotka-Volterra, 3 parameters": (predators, (0, 20), [1, 1], np.array([1.5, 1, 3])),
        "the same, max_subdomains=256": (predators, (0, 20), [1, 1], np.array([1.5, 1, 3]), 256),
        "the same to t = 200": (predators, (0, 200), [1, 1], np.array([1.5, 1, 3])),
        "neural ODE, 100 parameters": neural(20),
        "neural ODE, 1,000 parameters": neural(200),
    }
    numbers: dict[str, Any] = {
        name: in_solves(*model) for name, model in list(models.items())[: 1 if quick else None]
    }
    if not quick:
        rows = {name: against_diffrax(CASES[name]) for name in STIFF}
        numbers["diffrax"] = rows | {
            "mean_ratio": geometric_mean(r["ratio"] for r in rows.values())
        }
    return numbers
