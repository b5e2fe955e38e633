"""Adam sweeps and single solves against the obvious version, on whatever backend JAX has."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxforms as jf
from experiments.benchmarks.timing import geometric_mean, once, side_by_side
from experiments.problems import forced

SPAN, SUBDOMAINS, POINTS = 1.5, 10, 10
# order, neurons, members
SHAPES = [(3, 5, 256), (1, 5, 256), (5, 5, 256), (3, 20, 256), (3, 5, 64), (3, 5, 2048)]


def obvious(order: int, hidden: int, epochs: int) -> Callable[[Any], Any]:
    """From a seed to u at the end: a dict of weights, `jacfwd`, `grad` and `optax.adam`."""
    h, optimizer, s = SPAN / SUBDOMAINS, optax.adam(1e-3), np.linspace(0, 1, POINTS)

    def form(w: Any, t: Any, t0: Any, u0: Any) -> Any:
        x = (t - t0) / h
        networks = (w["rho"] * jax.nn.sigmoid(w["nu"] * x + w["eta"])).sum(1) + w["gamma"]
        return u0 + h * sum(networks[k] * x ** (k + 1) for k in range(order))

    def cost(w: Any, t0: Any, u0: Any) -> Any:
        residual = lambda t: jax.jacfwd(form, 1)(w, t, t0, u0) - forced(t, form(w, t, t0, u0))
        return jnp.mean(jax.vmap(residual)(t0 + h * s) ** 2) / 2

    def solve(seed: Any) -> Any:
        init = jf.Uniform(-0.5, 0.5, seed)
        weights = jf.forms.initial_weights(jf.Form(order=order, hidden=hidden), init)
        start = {name: w[..., 0] for name, w in weights._asdict().items()}

        def subdomain(u0: Any, t0: Any) -> Any:
            def epoch(_: Any, carry: Any) -> Any:
                steps, state = optimizer.update(jax.grad(cost)(carry[0], t0, u0), carry[1])
                return optax.apply_updates(carry[0], steps), state

            w, _ = jax.lax.fori_loop(0, epochs, epoch, (start, optimizer.init(start)))
            return form(w, t0 + h, t0, u0), None

        return jax.lax.scan(subdomain, -1.0, h * np.arange(SUBDOMAINS))[0]

    return solve


def compare(order: int, hidden: int, members: int, updates: float) -> dict[str, float]:
    epochs = max(50, int(updates / (members * SUBDOMAINS)))
    problem, seeds = jf.ODE(forced, (0, SPAN), -1), np.arange(members, dtype=np.uint32)
    options: dict[str, Any] = {
        "form": jf.Form(order=order, hidden=hidden), "trainer": jf.Adam(epochs),
        "init": jf.Uniform(-0.5, 0.5), "subdomains": SUBDOMAINS, "progress": False,
    }  # fmt: skip
    if members == 1:
        theirs = jax.jit(obvious(order, hidden, epochs))
        runs = {
            "ours": lambda: jf.solve(problem, **options).u_end,
            "obvious": lambda: theirs(seeds[0]),
        }
    else:
        theirs = jax.jit(jax.vmap(obvious(order, hidden, epochs)))
        runs = {
            "ours": lambda: jf.sweep(problem, {"seed": seeds}, **options).u_end,
            "obvious": lambda: theirs(seeds),
        }
    (cold, values), (their_cold, their_values) = map(once, runs.values())
    np.testing.assert_allclose(np.median(np.abs(values - their_values)), 0, atol=1e-5)
    times = side_by_side(runs)
    each = {
        f"{name}_ns": 1e9 * time / (members * SUBDOMAINS * epochs) for name, time in times.items()
    }
    return each | {
        "ratio": times["obvious"] / times["ours"],
        "ours_first_s": cold,
        "obvious_first_s": their_cold,
    }


def run(quick: bool, out: Path) -> dict[str, Any]:
    """Nanoseconds for one epoch of one member."""
    shapes = SHAPES[:1] if quick else SHAPES
    if jax.default_backend() != "cpu":
        shapes = [*shapes, (3, 5, 100_000)]
    sweeps = {
        f"order {m}, {H} neurons, {n} members": compare(m, H, n, 2e5 if quick else 1e6)
        for m, H, n in shapes
    }
    singles = {f"order {m}, {H} neurons": compare(m, H, 1, 5e4) for m, H, _ in shapes[:4]}
    return {
        "backend": jax.default_backend(),
        "sweeps": sweeps,
        "singles": singles,
        "mean_ratio": geometric_mean(row["ratio"] for row in sweeps.values()),
    }
