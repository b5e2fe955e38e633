"""Many initial values at once, against diffrax under `vmap`, on whatever backend JAX has."""

from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxforms as jf
from experiments.benchmarks.precision import GOAL, TOLERANCES, error_of, output_times
from experiments.benchmarks.solvers import Run, diffrax_settings, diffrax_values
from experiments.benchmarks.timing import geometric_mean, once, side_by_side
from experiments.problems import CASES, Case

CLASSES = {
    "non-stiff": (
        ("Dopri8",),
        ("detest_b1", "detest_e2", "detest_d3", "henon_heiles", "rigid_body"),
    ),
    "stiff": (("Kvaerno5",), ("robertson", "e5", "enzyme", "hires", "prothero_robinson")),
}
SAMPLE = 32  # members on which each solver's tolerance is chosen


def compare(case: Case, methods: tuple[str, ...], members: int) -> dict[str, float]:
    problem, t = case.problem(), output_times(case)
    generator = np.random.default_rng(0)
    starts = problem.u0 * generator.uniform(0.95, 1.05, (members, len(problem.u0)))
    starts += (not problem.u0.any()) * generator.uniform(0, 0.1, starts.shape)
    truth = jf.sweep(problem, {"u0": starts[:SAMPLE]}, rtol=1e-13, points=12, t_eval=t).u_eval

    def swept(u0: Any, rtol: float) -> Any:
        options = {"rtol": rtol, "atol": rtol * case.atol_scale, "progress": False}
        return jf.sweep(problem, {"u0": u0}, t_eval=t, **options).u_eval

    def solved(u0: Any, rtol: Any) -> Any:
        return jf.solve(
            problem.replace(u0=u0), rtol=rtol, atol=rtol * case.atol_scale, t_eval=t
        ).u_eval

    def tuned(run: Any) -> Run:
        """The whole batch, at the loosest tolerance at which the sample reaches the goal."""
        for rtol in map(float, TOLERANCES[8::2]):
            if error_of(run(starts[:SAMPLE], rtol), truth, case) <= GOAL:
                return partial(run, starts, rtol)
        raise RuntimeError("a solver never reached the goal")

    def batched(function: Any) -> Any:
        return jax.jit(jax.vmap(function, (0, None)))

    runs = {"sweep": tuned(swept), "vmap": tuned(batched(solved))}
    peers = [
        tuned(batched(partial(diffrax_values, case, t, method, *setting)))
        for method in methods
        for setting in diffrax_settings(method)[:2]
    ]
    runs["diffrax"] = min(
        peers, key=lambda run: once(partial(run.func, starts[:SAMPLE], run.args[1]))[0]
    )
    first = {f"{name}_first_s": once(run)[0] for name, run in runs.items()}
    times = side_by_side(runs, rounds=2)
    ratios = {f"{name}_ratio": times["diffrax"] / times[name] for name in ("sweep", "vmap")}
    return {f"{name}_s": seconds for name, seconds in times.items()} | ratios | first


def run(quick: bool, out: Path) -> dict[str, Any]:
    """Warm seconds for 1,000 members (100,000 on an accelerator), at an error of 1e-8."""
    members = 64 if quick else 1000 if jax.default_backend() == "cpu" else 100_000
    numbers: dict[str, Any] = {"backend": jax.default_backend(), "members": members}
    for label, (methods, names) in list(CLASSES.items())[: 1 if quick else None]:
        rows = {
            name: compare(CASES[name], methods, members) for name in names[: 1 if quick else None]
        }
        means = {
            k: geometric_mean(row[k] for row in rows.values())
            for k in ("sweep_ratio", "vmap_ratio")
        }
        numbers[label] = rows | means
    return numbers
