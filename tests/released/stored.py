"""Files of every kind, and what the release that wrote them read from them.

Run as a script under a release, it fills a folder: `python stored.py tests/released/0.1.0`.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxforms as jf

T = np.linspace(0, 2, 7)
DECAY = jf.ODE(lambda t, u, k: -k * u, (0, 2), 1, 1)
RATES = {"args.0": [1.0, 2.0, 3.0]}
_ATTRIBUTES = (
    *("status", "t_end", "u_end", "du_end", "u_eval", "stats", "cost", "residual", "edges"),
    *("weights", "gaps", "history", "t_events", "u_events", "axes", "message"),
)


class State(NamedTuple):
    wave: object
    rest: object


class Own(jf.Newton):
    pass


def results():
    f = lambda t, u: State(1j * u.wave, {"x": -u.rest["x"]})
    waves = jf.ODE(f, (0, 2), State(1, {"x": [1, 2]}), events=jf.Event(lambda t, u: u.wave.real))
    bounce = jf.Event(lambda t, h, v: h, reset=lambda t, h, v: (h, -0.8 * v))
    ball = jf.SecondOrderODE(lambda t, h, v: -9.0, (0, 2), 1, 0, events=bounce)
    dae = jf.ImplicitODE(lambda t, u, du: [du[0] + u[0], u[1] ** 3 - u[0]], (2, 0), [1, 2])
    adam = {"trainer": jf.Adam(30, history=True), "subdomains": 2}
    x = np.random.default_rng(0).uniform(1, 10, (24, 2))
    return {
        "waves": jf.solve(waves),
        "ball": jf.solve(ball),
        "dae": jf.solve(dae),
        "failed": jf.solve(jf.ODE(lambda t, u: u**2, (0, 2), 1), rtol=1e-2, throw=False),
        "times": jf.solve(DECAY, t_eval=T),
        "mtsm": jf.solve(DECAY, form=jf.Form("mtsm"), **adam),
        "batch": jax.vmap(lambda h: jf.solve(ball.replace(u0=h), max_subdomains=40, max_events=4))(
            jnp.array([1.0, 2.0])
        ),
        "subclass": jf.solve(DECAY, trainer=Own()),
        "orders": jf.sweep(DECAY, {"order": [1, 2], **RATES}, **adam),
        "balls": jf.sweep(ball, {"u0": [1, 2], "points": [4, 5]}, t_eval=T),
        "law": jf.dpnn.fit(x, x[:, 0] * x[:, 1] / (x[:, 0] + 2 * x[:, 1])),
    }


def readings(result):
    """All that a user can read from a result, as arrays by name."""
    if isinstance(result, jf.dpnn.Model):
        return {"values": np.asarray(result(np.array([[1.0, 2.0], [30.0, 4.0]])))}
    readers = {name: lambda name=name: getattr(result, name) for name in _ATTRIBUTES}
    readers |= {"values": lambda: result(T), "slopes": lambda: result.derivative(T)}
    found = {}
    for name, read in readers.items():
        try:
            leaves = jax.tree.leaves(read())
        except AttributeError, ValueError:  # this kind of result has no such thing
            continue
        found |= {f"{name}.{i}": np.asarray(leaf) for i, leaf in enumerate(leaves)}
    return found


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    jf.sweep(DECAY, RATES, checkpoint=folder / "checkpoint")
    for name, result in results().items():
        result.save(folder / f"{name}.npz")
        expected |= {f"{name}/{key}": array for key, array in readings(result).items()}
    np.savez_compressed(folder / "readings.npz", **expected)
