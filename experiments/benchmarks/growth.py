"""How time and memory grow with subdomains, members and states."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxforms as jf
from experiments.benchmarks.cold import in_new_process
from experiments.benchmarks.timing import once
from experiments.problems import CASES, brusselator, brusselator_start


def subdomains(count: int) -> Any:
    return jf.solve(
        CASES["detest_b1"].problem(),
        max_length=20.01 / count,
        max_subdomains=2 * count,
        progress=False,
    )


def members(count: int) -> Any:
    problem, over = CASES["detest_b1"].problem(), {"u0.0": np.linspace(0.5, 1.5, count)}
    return jf.sweep(problem, over, t_eval=np.linspace(0, 20, 10), progress=False).u_eval


def non_stiff_states(count: int) -> Any:
    """Lorenz's ring of 1996, with a forcing too weak for chaos."""
    f = lambda t, u: (jnp.roll(u, -1) - jnp.roll(u, 2)) * jnp.roll(u, 1) - u + 2
    return jf.solve(jf.ODE(f, (0, 10), 2 + np.sin(np.arange(count))), atol=1e-8, progress=False)


def stiff_states(count: int) -> Any:
    return jf.solve(jf.ODE(brusselator, (0, 10), brusselator_start(count // 2)), progress=False)


SIZES: dict[Callable[[int], Any], list[int]] = {
    subdomains: [10_000, 100_000, 1_000_000],
    members: [10_000, 100_000, 1_000_000],
    non_stiff_states: [3, 10, 100, 1000, 10_000],
    stiff_states: [10, 100, 1000],
}


def measure(job: Callable[[int], Any], size: int) -> dict[str, float]:
    first = once(lambda: job(size))[0]
    # Linux only. `getrusage` would report the parent's peak, which a new process inherits.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return {"first_s": first, "warm_s": once(lambda: job(size))[0], "peak_MB": peak}


def run(quick: bool, out: Path) -> dict[str, Any]:
    """Each size in a process of its own, whose peak memory includes JAX itself."""
    return {
        job.__name__: {
            size: in_new_process(measure, job, size) for size in sizes[: 1 if quick else None]
        }
        for job, sizes in SIZES.items()
    }
