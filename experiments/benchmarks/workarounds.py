"""What each workaround for XLA gains: the time without it, over the time with it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np

import jaxforms as jf
from experiments.benchmarks.timing import side_by_side
from experiments.problems import CASES, brusselator, brusselator_start, forced

ROUNDS = 9
Work = Callable[[], Callable[[Any], Any]]  # makes a function of one factor on the start


def solve(problem: Any, outputs: int | None = 100, **options: Any) -> Work:
    t = None if outputs is None else np.linspace(*problem.t_span, outputs)

    def values(x: Any) -> Any:
        sol = jf.solve(problem.replace(u0=x * problem.u0), t_eval=t, **options)
        return sol.u_end if t is None else sol.u_eval

    return lambda: lambda x: values(x)


def published(name: str, outputs: int | None = 100) -> Work:
    return solve(CASES[name].problem(), outputs, atol=1e-8 * CASES[name].atol_scale)


def gradient(work: Work) -> Work:
    return lambda: jax.grad(lambda x: work()(x).sum())


def adam(members: int, hidden: int = 5) -> Work:
    options = {"form": jf.Form(hidden=hidden), "trainer": jf.Adam(100), "subdomains": 4}
    one = solve(jf.ODE(forced, (0, 1), -1), None, init=jf.Uniform(-0.5, 0.5), **options)
    return lambda: lambda x: jax.vmap(one())(x + np.linspace(0, 1, members))


def plain_at_points(traced: Any, varying: Any, *shared: Any) -> Any:
    return jax.vmap(lambda *own: traced(*own, *shared), -1, -1)(*varying)


class Workaround(NamedTuple):
    without: dict[str, Any]  # what to put in the place of each name of the package
    works: Callable[[], dict[str, Work]]


WORKAROUNDS = {
    "points on the last axis": Workaround(
        {"_problem.system.at_points": plain_at_points},
        lambda: {name: published(name) for name in ("hires", "pleiades", "lorenz")},
    ),
    "one kernel": Workaround(
        {"_program.kernels.MOST_COPIED_FLOATS": -1},
        lambda: {name: published(name) for name in ("detest_b1", "detest_e2", "robertson")},
    ),
    "pages": Workaround(
        {"_base.capacity._MOST_UNPAGED_FLOATS": np.inf},
        lambda: {name: gradient(published(name)) for name in ("detest_b1", "robertson")},
    ),
    "short sums": Workaround(
        {"_program.kernels._LIBRARY_SIZE": np.inf},
        lambda: {
            "100 states": solve(jf.ODE(brusselator, (0, 0.1), brusselator_start(50))),
            "10,000 output times": published("lorenz", 10_000),
            "Adam, 32 members": adam(32),
        },
    ),
    "stored slopes": Workaround(
        {
            f"_trainers.newton.{module}.stored": lambda arrays: arrays
            for module in ("method", "error")
        },
        lambda: {name: published(name) for name in ("pleiades", "brusselator", "akzo_nobel")},
    ),
    "inline elimination": Workaround(
        {"_trainers.newton.linear.INLINE_STATES": 0},
        lambda: {name: published(name) for name in ("robertson", "hires")},
    ),
    "roots for powers, sums for products": Workaround(
        {"_program.steps.SHORTCUTS": {}},
        lambda: {
            "arenstorf": published("arenstorf"),
            "a 4 x 4 matrix": solve(
                jf.ODE(lambda t, u, A: A @ u, (0, 50), np.ones(4), np.eye(4, k=1) - np.eye(4, k=-1))
            ),
        },
    ),
    "one exponential for frozen neurons": Workaround(
        {"forms._ansatz.frozen_networks": jf.forms.networks},
        lambda: {f"{count:,} output times": published("lorenz", count) for count in (100, 10_000)},
    ),
    "a rule for the networks' gradient": Workaround(
        {"_trainers.weights.epochs.trained_networks": jf.forms.networks},
        lambda: {"Adam, 32 members": adam(32), "with 20 neurons": adam(32, 20)},
    ),
}


def switched_off(workaround: Workaround) -> AbstractContextManager[Any]:
    stack = ExitStack()
    for name, replacement in workaround.without.items():
        stack.enter_context(patch(f"jaxforms.{name}", replacement))
    return stack


def compiled(work: Work, context: Callable[[], AbstractContextManager[Any]]) -> Callable[[], Any]:
    jax.clear_caches()
    with context():
        return partial(jax.jit(work()).lower(1.0).compile(), jnp.ones(()))


def gain(workaround: Workaround, work: Work) -> float:
    runs = {
        "with": compiled(work, nullcontext),
        "without": compiled(work, partial(switched_off, workaround)),
    }
    np.testing.assert_allclose(runs["with"](), runs["without"](), rtol=1e-3, atol=1e-6)
    times = side_by_side(runs, ROUNDS)
    return times["without"] / times["with"]


def run(quick: bool, out: Path) -> dict[str, Any]:
    """Warm calls under `jit`. A workaround stays only while it gains 10% on some work."""
    most = 1 if quick else None
    return {
        name: {label: gain(own, work) for label, work in list(own.works().items())[:most]}
        for name, own in list(WORKAROUNDS.items())[:most]
    }
